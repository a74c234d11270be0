//! Fits text into a width without a font at hand, erring on the wide side.

/// At least as wide as Helvetica or DejaVu Sans sets `text` at `size`.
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

/// At most `most` lines, broken between words where that can be done. What is left over is cut.
pub(super) fn wrap(text: &str, size: f64, room: f64, most: usize) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() && lines.len() < most {
        if width(rest, size) <= room {
            lines.push(rest.to_owned());
            break;
        }
        let is_last = lines.len() + 1 == most;
        let room = if is_last {
            room - width("…", size)
        } else {
            room
        };
        let ends = rest.char_indices().map(|(at, c)| at + c.len_utf8());
        let first = ends.clone().next().unwrap_or(rest.len());
        let fits = ends
            .take_while(|end| width(&rest[..*end], size) <= room)
            .last()
            .unwrap_or(first);
        let fits = fits + usize::from(rest[fits..].starts_with(' '));
        let gap = rest[..fits]
            .rfind([' ', '/', ':', '='])
            .filter(|_| !is_last);
        let (line, after) = rest.split_at(gap.map_or(fits, |gap| gap + 1));
        lines.push(format!(
            "{}{}",
            line.trim_end(),
            if is_last { "…" } else { "" }
        ));
        rest = after.trim_start();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_never_pass_their_room() {
        assert_eq!(wrap("sctp TLS S50", 10.0, 55.0, 3), ["sctp TLS", "S50"]);
        for text in ["x".repeat(200), "世界 ".repeat(50)] {
            let lines = wrap(&text, 10.0, 55.0, 2);
            assert!(lines.len() == 2 && lines[1].ends_with('…'));
            assert!(lines.iter().all(|line| width(line, 10.0) <= 55.0));
        }
    }
}
