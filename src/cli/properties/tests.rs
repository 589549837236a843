use std::path::Path;

use super::*;

fn parse(text: &str) -> Result<Properties, Mistake> {
    Properties::parse(&Source::new(Path::new("p"), text), &["raw"])
}

#[test]
fn lines_are_read_as_java_reads_them() {
    for (text, value) in [
        ("a.b=c", "c"),
        ("\u{feff} \tA.B\u{a0}= c \r\n", "c"),
        ("a.b:c:d", "c:d"),
        ("a.b c=d", "c=d"),
        ("# x \\\n! y\na.b=c # d", "c # d"),
        ("a.b=1\ra.b=2", "2"),
        ("a.b=c, \\ \n   #d,\\\r\n e", "c, #d,e"),
        ("a.b=c\\\\\nd=e", "c\\"),
        ("a.b=c\\", "c"),
        (r"a.b=h\:1\n\u00e9\ud83d\ude00", "h:1\né😀"),
    ] {
        let properties = parse(text).unwrap();
        assert_eq!(properties.get("a.b").unwrap().value, value, "{text:?}");
    }
}

#[test]
fn a_literal_value_keeps_its_backslashes() {
    let properties = parse("raw=a\\u\\\nnext=1").unwrap();
    assert_eq!(properties.get("raw").unwrap().value, r"a\u\");
    assert!(properties.get("next").is_some());
}

#[test]
fn a_bad_escape_is_named_with_the_line_on_which_its_property_begins() {
    let mistake = parse("a=1\\\n2\n\nb=C:\\\n\\users").err().unwrap();
    assert!(mistake.to_string().starts_with("p, line 4: "), "{mistake}");
}

#[test]
fn a_stray_piece_of_a_secret_is_not_shown_as_a_key() {
    let properties = parse("hunter2\nbWFnaWM==\nab+/cd=1\nacks=all").unwrap();
    let names: Vec<_> = properties.unused().map(Property::name).collect();
    assert_eq!(names, ["this line", "this line", "this line", "acks"]);
}
