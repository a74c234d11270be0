//! Progress bars, which are drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;

/// A bar that stays hidden while logs are on, since both write to stderr.
pub fn bar(template: &str) -> ProgressBar {
    let bar = if LevelFilter::current() == LevelFilter::OFF {
        ProgressBar::no_length()
    } else {
        ProgressBar::hidden()
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// Shows a bar during `work`, which reports how many steps are done, and of how many.
pub fn with_bar<T>(work: impl FnOnce(&dyn Fn(usize, usize)) -> T) -> T {
    let bar = bar("{wide_bar} {pos}/{len}");
    let outcome = work(&|done, steps| {
        bar.set_length(steps as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    outcome
}
