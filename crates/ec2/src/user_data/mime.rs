//! MIME multipart archives, which cloud-init and nodeadm read.

/// A part: its headers, an empty line and its body.
pub(super) struct Part(String);

impl Part {
    pub fn new(content_type: &str, body: &str) -> Self {
        Self(format!("Content-Type: {content_type}\n\n{body}"))
    }

    pub fn script(body: &str) -> Self {
        let kind = if body.starts_with("#cloud-config") { "cloud-config" } else { "x-shellscript" };
        let charset = if body.is_ascii() { "us-ascii" } else { "utf-8" };
        Self::new(&format!("text/{kind}; charset=\"{charset}\""), body)
    }
}

/// The parts of a user's text, as written. `bare` makes one of text that has no headers.
pub(super) fn split(text: &str, bare: impl Fn(&str) -> Result<Part, String>) -> Result<Vec<Part>, String> {
    let start = text.trim_start();
    if start.is_empty() {
        return Ok(Vec::new());
    }
    let opens_with = |name: &str| start.get(..name.len()).is_some_and(|first| first.eq_ignore_ascii_case(name));
    if !opens_with("MIME-Version:") && !opens_with("Content-Type:") {
        return Ok(vec![bare(if start.starts_with('#') { start } else { text })?]);
    }
    let headers = start.lines().take_while(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n");
    let unfolded = headers.replace("\n ", " ").replace("\n\t", " ");
    let mut fields = unfolded.lines().filter_map(|line| line.split_once(':'));
    let (_, content_type) = fields
        .find(|(name, _)| name.eq_ignore_ascii_case("Content-Type"))
        .ok_or("its MIME headers have no Content-Type")?;
    if !content_type.trim().to_ascii_lowercase().starts_with("multipart/") {
        return Ok(vec![Part(start.to_owned())]);
    }
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, boundary) = parameters
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"))
        .ok_or("its Content-Type names no boundary")?;
    let delimiter = format!("--{}", boundary.trim().trim_matches('"'));

    let mut parts: Vec<Vec<&str>> = Vec::new();
    for line in start.lines() {
        match line.trim_end().strip_prefix(&delimiter) {
            Some("--") => break,
            Some("") => parts.push(Vec::new()),
            _ => parts.last_mut().into_iter().for_each(|part| part.push(line)),
        }
    }
    if parts.is_empty() {
        return Err(format!("no part starts with the line {delimiter}"));
    }
    Ok(parts.iter().map(|lines| lines.join("\n")).filter(|part| !part.trim().is_empty()).map(Part).collect())
}

/// One archive, under a boundary that no part contains.
pub(super) fn join(parts: &[Part]) -> String {
    let mut boundary = String::from("//");
    for number in 1.. {
        if parts.iter().all(|part| !part.0.contains(&format!("--{boundary}"))) {
            break;
        }
        boundary = format!("part-{number}-boundary");
    }
    let mut archive = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n");
    for Part(part) in parts {
        archive += &format!("\n--{boundary}\n{part}");
    }
    archive + &format!("\n--{boundary}--\n")
}
