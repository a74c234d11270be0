//! Fits text into a width without font metrics, by overestimating.

/// An upper bound on the width of `text` in Helvetica or DejaVu Sans.
pub(super) fn width(text: &str, size: f64) -> f64 {
    let em = |c: char| match c {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | ';' | '(' | ')' | '/'
        | '-' => 0.41,
        'm' | 'w' | 'M' | 'W' | '%' | '@' => 1.0,
        'a'..='z' | '0'..='9' => 0.64,
        _ if c.is_ascii() => 0.8,
        _ => 1.05,
    };
    size * text.chars().map(em).sum::<f64>()
}

/// Breaks `text` into lines, between words if possible. An ellipsis replaces what does not fit.
pub(super) fn wrap(text: &str, size: f64, max_width: f64, max_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut rest = text.trim();
    while width(rest, size) > max_width && !rest.is_empty() {
        if lines.len() + 1 == max_lines {
            let end = longest_prefix(rest, size, max_width - width("…", size));
            lines.push(format!("{}…", rest[..end].trim_end()));
            return lines;
        }
        let end = longest_prefix(rest, size, max_width);
        let gap = rest[..end].rfind([' ', '/', ':', '=']);
        let (line, after) = rest.split_at(gap.map_or(end, |gap| gap + 1));
        lines.push(line.trim_end().to_owned());
        rest = after.trim_start();
    }
    if !rest.is_empty() {
        lines.push(rest.to_owned());
    }
    lines
}

/// The length in bytes of what fits: at least one character, and a space that follows.
fn longest_prefix(text: &str, size: f64, max_width: f64) -> usize {
    let mut ends = text.char_indices().map(|(at, c)| at + c.len_utf8());
    let first = ends.next().unwrap_or(0);
    let fitting = ends.take_while(|end| width(&text[..*end], size) <= max_width);
    let end = fitting.last().unwrap_or(first);
    end + usize::from(text[end..].starts_with(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_are_never_too_wide() {
        assert_eq!(wrap("sctp TLS S50", 10.0, 55.0, 3), ["sctp TLS", "S50"]);
        for text in ["x".repeat(200), "世界 ".repeat(50)] {
            let lines = wrap(&text, 10.0, 55.0, 2);
            assert!(lines.len() == 2 && lines[1].ends_with('…'));
            assert!(lines.iter().all(|line| width(line, 10.0) <= 55.0));
        }
    }
}
