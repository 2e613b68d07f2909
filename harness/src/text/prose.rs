//! Sentences for a terminal, and names for files.

use unicode_width::UnicodeWidthStr;

use super::visible;

/// The width of a terminal that nobody has resized.
pub const COLUMNS: usize = 80;

/// `text` in lines that fit a terminal, each of which starts with `indent` and ends in a newline.
pub fn paragraph(text: &str, indent: &str) -> String {
    let mut lines = vec![indent.to_owned()];
    for word in visible(text).split(' ').filter(|word| !word.is_empty()) {
        let line = lines.last_mut().expect("there is always a line");
        match line.len() > indent.len() {
            true if line.width() + 1 + word.width() > COLUMNS => {
                lines.push(format!("{indent}{word}"))
            }
            true => line.extend([" ", word]),
            false => line.push_str(word),
        }
    }
    lines.join("\n") + "\n"
}

/// Such as `a, b and c`.
pub fn list(items: &[String]) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `label` as a file name that is plain on every system.
pub fn slug(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
    let words = Vec::from_iter(words.filter(|word| !word.trim_matches('.').is_empty()));
    let slug = words.join("-");
    slug[..slug.floor_char_boundary(120)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paragraph_breaks_between_words_at_the_last_column() {
        let word = "x".repeat(38);
        assert_eq!(
            paragraph(&format!("{word} {word}y z\n"), "  "),
            format!("  {word} {word}y\n  z\\n\n")
        );
    }
}
