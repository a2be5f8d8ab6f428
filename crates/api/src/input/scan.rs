//! Finds the items of a large JSON list several times faster than a parser skips them.
//!
//! Only brackets and quotes are looked at, so whoever takes an item must still parse all of it.

const LOW_BITS: u64 = u64::from_le_bytes([1; 8]);

/// Splits the array that `text` begins with into its objects, and gives the text after it.
///
/// `None` if it is anything but a complete array of objects.
pub(super) fn objects(text: &str) -> Option<(Vec<&str>, &str)> {
    let mut items = Vec::new();
    let mut rest = after(text, '[')?;
    loop {
        let (item, tail) = rest.split_at_checked(object_length(rest.as_bytes())?)?;
        items.push(item);
        match after(tail, ',') {
            Some(next) => rest = next,
            None => return Some((items, after(tail, ']')?)),
        }
    }
}

/// The text after `mark`, without the white space on either side of that.
pub(super) fn after(text: &str, mark: char) -> Option<&str> {
    Some(text.trim_ascii_start().strip_prefix(mark)?.trim_ascii_start())
}

fn object_length(bytes: &[u8]) -> Option<usize> {
    bytes.starts_with(b"{").then_some(())?;
    let (mut at, mut depth, mut in_string) = (1, 1u64, false);
    loop {
        // Eight bytes at a time, while they hold no escape and cannot end the object.
        while let Some(word) = bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes) {
            let quotes_so_far = places_of(b'"', word).wrapping_mul(LOW_BITS) + u64::from(in_string) * LOW_BITS;
            let outside = !quotes_so_far & LOW_BITS;
            let closed = count(places_of(b'}', word) & outside);
            if closed >= depth || places_of(b'\\', word) != 0 {
                break;
            }
            depth = depth + count(places_of(b'{', word) & outside) - closed;
            in_string = outside >> 56 == 0;
            at += 8;
        }
        match bytes.get(at)? {
            b'\\' => at += 1,
            b'"' => in_string = !in_string,
            b'{' if !in_string => depth += 1,
            b'}' if !in_string && depth == 1 => return Some(at + 1),
            b'}' if !in_string => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// A word with 1 in each byte where `word` has `byte`, and 0 in the others.
fn places_of(byte: u8, word: u64) -> u64 {
    let difference = word ^ (u64::from(byte) * LOW_BITS);
    let nonzero = ((difference & (0x7f * LOW_BITS)) + 0x7f * LOW_BITS) | difference;
    !nonzero >> 7 & LOW_BITS
}

fn count(places: u64) -> u64 {
    places.wrapping_mul(LOW_BITS) >> 56
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_end_where_the_parser_says_at_every_alignment() {
        let awkward = ["", "}", "{", "\"", "\\", "\\\"}", "}}}}}}}}}", "é¢û", "\"\"\"\"\"\"\"\"\"{"];
        for (padding, text) in (0..17).flat_map(|padding| awkward.map(|text| (padding, text))) {
            let item = json!({"x".repeat(padding): text, "z": [{"a": {text: {}}}, {}]}).to_string();
            let list = format!("[ {item},{{}} ,\r\n{item}] tail");
            assert_eq!(objects(&list), Some((vec![&*item, "{}", &item], "tail")), "{list}");
        }
    }

    #[test]
    fn anything_else_is_left_to_the_parser() {
        for text in ["null", "[]", "[null]", "[{},]", "[{} {}]", "[{\"a\": \"}]", "[{\"a\\", "[{}"] {
            assert_eq!(objects(text), None, "{text}");
        }
    }
}
