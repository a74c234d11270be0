//! Requests a second, as people write them.

/// Reads `500`, `2.5k` or `1M`, each with or without `/s`.
pub(super) fn parse(text: &str) -> Result<f64, String> {
    let bare = text.trim().trim_end_matches("/s");
    // An exponent, since 2.01 × 1000 is not 2010 in binary.
    let number = match bare.strip_suffix(['k', 'K']) {
        Some(thousands) => format!("{}e3", thousands.trim_end()),
        None => match bare.strip_suffix('M') {
            Some(millions) => format!("{}e6", millions.trim_end()),
            None => bare.trim_end().to_owned(),
        },
    };
    number
        .parse()
        .map_err(|_| format!("expected requests a second, such as 500, 0.5 or 10k, not {text:?}"))
}
