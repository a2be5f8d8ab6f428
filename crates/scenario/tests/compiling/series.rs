use crate::{assert_refused, scalings};

const EXPECTED: [(i64, u32); 3] = [(0, 3), (600, 6), (1800, 4)];
const VALUES: [&str; 3] = ["750.5", "1500.25", "1000"];
const TIMES: [&str; 3] = ["2026-03-14 23:50:00", "2026-03-15 00:00:00", "2026-03-15 00:20:00"];

/// An autoscaler whose replicas follow the series at once.
fn hpa(fields: &str) -> String {
    format!("- {{kind: hpa, deployment: web, series: s.csv, target: 251, max: 9, stabilization: 0, {fields}}}")
}

fn series(times: [&str; 3], values: [&str; 3], delimiter: &str) -> String {
    let rows = times.into_iter().zip(values).map(|(time, value)| format!("{time}{delimiter}{value}\n"));
    format!("timestamp{delimiter}value\n{}", rows.collect::<String>())
}

#[track_caller]
fn assert_clean(fields: &str, text: &str) {
    assert_eq!(scalings(&hpa(fields), text), EXPECTED, "{text}");
}

#[test]
fn times_may_be_spelled_in_many_ways() {
    for times in [
        TIMES,
        ["2026-03-14T23:50:00Z", "2026-03-15T01:00:00+01:00", "2026-03-14T19:20:00.000-0500"],
        ["2026/03/14 23:50 UTC", "2026/3/15", "2026/03/15 0:20 UTC"],
        ["14/03/2026 23:50", "15/03/2026 00:00", "15/03/2026 00:20"],
        ["3/14/26 11:50 PM", "3/15/26 12:00 AM", "3/15/26 12:20:00 a.m."],
        ["03.04.2026 23:50", "04.04.2026 00:00", "04.04.2026 00:20"],
        ["Sat, 14 Mar 2026 23:50:00 GMT", "March 15th, 2026 at 12:00 am", "15-Mar-26 00:20"],
        ["20260314235000", "20260315", "20260315T002000Z"],
        ["1773532200", "1773532800", "1773534000"],
        ["1773532200000", "1773532800000", "1.773534E+12"],
        ["46095.993055556", "46096", "46096.013888889"],
        ["300", "900", "2100"],
        ["0m", "10m", "0.5h"],
        ["9:00", "09:10:00", "9:30 AM"],
        // The same day, whichever it is.
        ["03/04/2026 09:00", "03/04/2026 09:10", "03/04/2026 09:30"],
    ] {
        assert_clean("", &series(times, VALUES, ";"));
    }
}

#[test]
fn numbers_may_be_spelled_in_many_ways() {
    for (values, delimiter) in [
        (["750,5", "1500,25", "1000"], ";"),
        (["750,5", "1.500,25", "1.000"], "\t"),
        (["\"750,5\"", "\"1500,25\"", "1000"], ","),
        (["750.5", "\"1,500.25\"", "\"1,000\""], ","),
        (["750.500", "1500.250", "1000.000"], "|"),
        (["750", "1\u{202f}500", "1'000"], ";"),
        (["7.505e2", "+1500.25%", " 1E3 "], ","),
        (["750,500", "1500", "1000"], ";"),
    ] {
        assert_clean("", &series(TIMES, values, delimiter));
    }
}

#[test]
fn rows_and_columns_may_be_laid_out_in_many_ways() {
    for text in [
        "0,750\n600,1500\n1800,1000",
        "Requests, by minute\nExported;2026-03-16\n\nZeit;Wert;;\n0;750,5;;\n;;;\n600;1500;;\n1800;1000;;\nTotal;3250,5",
        "#time,load\n,(1/s)\n0,750\n#off\n600,1500\n1800,1000",
        "sep=;\r\ntime;load\r\n1800;1000\r\n0;750\r\n600;1500\r\n600;1500\r\n",
        "# a comment\nLoad\n0,750\n300,\n600,1500\n900,NaN\n1200,N/A\n1800,1000\n",
        "time,load\n0,\n60,750\n600,1500\n\u{feff}time,load\n1800,1000\n",
        ",response time,host,Timestamp (UTC)\n0,750,a,0\n1,1500,a,600\n2,1000,b,1800\n",
        "Date,Time,Load\n2026-03-14,23:50,750\n2026-03-15,00:00,1500\n2026-03-15,00:20,1000\n",
    ] {
        assert_clean("", text);
    }
}

#[test]
fn what_is_ambiguous_is_refused_until_the_entry_settles_it() {
    let dates = series(["03/04/2026 23:50", "04/04/2026 00:00", "04/04/2026 00:20"], VALUES, ",");
    let numbers = series(TIMES, ["750", "\"1,500\"", "\"1,000\""], ",");
    let points = series(TIMES, ["750", "1.500", "1.000"], ";");
    let columns = "time,errors,Load\n0,1,750\n600,2,1500\n1800,0,1000\n";
    for (text, cause, field) in [
        (&*dates, "line 3: timestamp: \"04/04/2026 00:00\" does not tell the day from the month", "dateOrder: dmy"),
        (&numbers, "line 3: value: \"1,500\" could be 1.5 or 1500; save it without", "decimal: point"),
        (&points, "line 3: value: \"1.500\" could be 1.5 or 1500", "decimal: comma"),
        (columns, "has several columns of numbers, \"errors\", \"Load\"; name one", "column: load"),
    ] {
        assert_refused(&hpa(""), text, &format!("t: line 1: series: s.csv: {cause}"));
        assert_clean(field, text);
    }
}

#[test]
fn a_mistake_is_named_by_file_line_column_and_cause() {
    for (text, cause) in [
        ("", "has no row with a time and a number"),
        ("t,v\n0,lots\n60,1\n", "line 2: v: \"lots\" is not a number"),
        ("t,v\n0,1\n\n60,-1\n", "line 4: v: \"-1\" is negative"),
        ("t;v\n0;1.5\n60;2,5\n", "line 3: v: \"2,5\" is not a number with the decimal mark '.'"),
        ("t,v\n0,1,5\n", "line 2: has 3 columns, but the header has 2; a value with a comma in it needs quotes"),
        ("t,v\n0,1\n60,2\n0,3\n", "line 4: v: \"3\" differs from \"1\" on line 2, which has the same time"),
        ("t,v\n2026-02-28,1\n2026-02-30,2\n", "line 3: t: \"2026-02-30\" is not a time"),
        ("t,v\n2026-02-28,1\n60,2\n", "line 3: t: \"60\" is not a date, but the times above it are"),
        ("t,v\n13/01/2026,1\n01/14/2026,2\n", "line 3: t: \"01/14/2026\" is not a time"),
        (&format!("t,v\n0{}", ",1".repeat(1000)), "line 2: beyond the limit of 1000000 rows or 1000 columns"),
    ] {
        assert_refused(&hpa(""), text, &format!("t: line 1: series: s.csv: {cause}"));
    }
}
