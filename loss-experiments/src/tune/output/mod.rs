//! The files that a search writes.

mod page;
mod quinn;
mod sysctl;

use std::path::Path;

use profiles::Protocol;
use transports::Stack;

use super::{outcome::Tuned, problem::Problem};
use crate::{
    LabError,
    experiment::MANIFEST,
    report::{self, Contents, Format, OutputFolder, figure_files},
};

const PROFILE: &str = "best.toml";
const SYSCTLS: &str = "sysctl.conf";
const QUINN: &str = "quinn.rs";
const PAGE: &str = "report.html";

fn folder(path: &Path) -> OutputFolder<'_> {
    OutputFolder {
        path,
        contents: Contents::Tuning,
        recognises: |_, _| false,
        optional: &[QUINN],
    }
}

/// Refuses a folder in which a file of the user's, or a report, would be replaced.
pub(super) fn check_folder(path: &Path) -> Result<(), LabError> {
    if path.join(MANIFEST).exists() || path.join(report::RESULTS).exists() {
        refuse!(
            "{} holds a sweep or a report; choose another --out",
            path.display()
        );
    }
    folder(path).check(&[PROFILE, SYSCTLS, QUINN, PAGE])
}

pub(super) fn write(problem: &Problem, tuned: &Tuned) -> Result<(), LabError> {
    let proto = tuned.best.proto;
    let mut profile = problem.profile(&tuned.best.candidate());
    profile.description = tuned.headline();
    let mut texts = vec![
        (
            PROFILE,
            profile.section_to_toml(proto.section(), &tuned.best.set),
        ),
        (SYSCTLS, sysctl::file(proto, &profile)),
    ];
    if proto == Protocol::Quic {
        let effective = Stack::from(proto).preview(&profile, true)?;
        texts.push((QUINN, quinn::source(&profile.quic, &effective)));
    }
    let chart = page::chart(tuned);
    let page = page::render(problem, tuned, chart.as_ref(), &texts);
    texts.push((PAGE, page.0));
    let mut files = figure_files(&chart, &[Format::Svg])?;
    files.extend(
        texts
            .into_iter()
            .map(|(name, text)| (name.to_owned(), text.into_bytes())),
    );
    folder(&problem.folder).write(&files)?;
    Ok(())
}
