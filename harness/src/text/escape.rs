//! Escaping for each place that outside text is written to.

use std::borrow::Cow;

/// `text` on one line, with every character that could steer a terminal, reorder what follows or
/// break an XML document spelled out, as in `\n` or `\u{202e}`.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

fn is_hidden(c: char) -> bool {
    let bidi = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let line_break = matches!(c, '\u{2028}' | '\u{2029}');
    let no_glyph = matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    c.is_control() || bidi || line_break || no_glyph
}

/// `text` as a CSV cell that no spreadsheet evaluates. [`from_csv_cell`] undoes it.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    if needs_guard(text) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}

/// The text that [`csv_cell`] was given.
pub fn from_csv_cell(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(text) if needs_guard(text) => text,
        _ => cell,
    }
}

/// Text that already looks guarded is guarded again, or it would lose its own apostrophe.
fn needs_guard(text: &str) -> bool {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let text = text.trim_start_matches('\'');
    text.starts_with(char::is_control) || text.trim_start().starts_with(FORMULA)
}

/// `value` as indented JSON, in which every character that [`visible`] spells out is an escape.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    // Outside its strings, JSON has no such character but the line break.
    let escape = |c: char| match is_hidden(c) && c != '\n' {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    Ok(serde_json::to_string_pretty(value)?
        .chars()
        .map(escape)
        .collect())
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@:,".contains(c);
    match text.chars().all(is_plain) && !text.is_empty() {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// `text` inside a Markdown line or table cell.
pub fn markdown(text: &str) -> String {
    let chars: Vec<char> = visible(text).chars().collect();
    let is_word = |i: usize| chars.get(i).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::with_capacity(text.len());
    for (i, &c) in chars.iter().enumerate() {
        let special = match c {
            // Inside a word it marks nothing, and most contender names have one.
            '_' => !(i > 0 && is_word(i - 1) && is_word(i + 1)),
            _ => "\\`*[]<>|&~#$!".contains(c),
        };
        if special {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidi_characters_are_spelled_out() {
        assert_eq!(
            visible("a\x1b[2J\nb\u{202e}c\u{9b}"),
            r"a\u{1b}[2J\nb\u{202e}c\u{9b}"
        );
        assert_eq!(visible("größe 权重 'x'"), "größe 权重 'x'");
    }

    #[test]
    fn formulas_are_guarded_and_come_back_unchanged() {
        for text in ["=1+1", "+1", "-x", "@a", "\tx", " =1", "'=1", "''-1", "＝1"] {
            assert_eq!(csv_cell(text), format!("'{text}"));
            assert_eq!(from_csv_cell(&csv_cell(text)), text);
        }
        for text in ["", "llama-1b", "'quoted'", "a=b", "'"] {
            assert_eq!(csv_cell(text), text);
            assert_eq!(from_csv_cell(text), text);
        }
    }

    #[test]
    fn markup_stays_text() {
        assert_eq!(
            markdown("zt_read_st | _x_ [a](b) <i>\n"),
            r"zt_read_st \| \_x\_ \[a\](b) \<i\>\\n"
        );
    }
}
