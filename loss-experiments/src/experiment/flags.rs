//! The flags of `run` on the command line of a sweep, where commas make an axis.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, error::ErrorKind};

use super::{
    axis::Axis,
    keys::{self, Keys},
};

/// Every flag of `run`, each with any number of values.
#[derive(Debug, Clone, Default)]
pub struct SweepFlags {
    pub(super) axes: Vec<Axis>,
    /// A word after a switch such as `--tls` that is not its value, and so names the experiment.
    pub operand: Option<String>,
}

impl Args for SweepFlags {
    fn augment_args(command: Command) -> Command {
        let for_sweep = |(name, flag): (&str, &Arg)| {
            let mut help = flag.get_help().map(ToString::to_string).unwrap_or_default();
            if let [default] = flag.get_default_values() {
                help += &format!(" [default: {}]", default.to_string_lossy());
            }
            let axis = Arg::new(name.to_owned())
                .long(name.to_owned())
                .short(flag.get_short())
                .help(help)
                .help_heading(flag.get_help_heading().unwrap_or("Run").to_owned())
                .value_names(flag.get_value_names().unwrap_or_default().to_vec());
            if keys::is_switch(flag) {
                let optional = axis.num_args(0..=1).default_missing_value("true");
                optional.value_name("off,on")
            } else {
                axis.action(flag.get_action().clone())
            }
        };
        command.args(Keys::new().flags().map(for_sweep))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SweepFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        for (key, flag) in Keys::new().flags() {
            for text in matches.get_many::<String>(key).into_iter().flatten() {
                let is_operand =
                    keys::is_switch(flag) && !text.contains(',') && keys::is_on(text).is_none();
                if is_operand {
                    flags.operand = Some(text.clone());
                }
                if key != "label" && may_be_one_number(key, text) {
                    return Err(clap::Error::raw(
                        ErrorKind::ValueValidation,
                        format!(
                            "--{key} {text} is ambiguous: a comma makes a list here, and may be \
                             part of a number. Write a number without one, as in 1024 or \
                             0.5, or a list with a space after each, as in '{}'",
                            text.replace(',', ", ")
                        ),
                    ));
                }
                let choices = choices(if is_operand { "true" } else { text }, flag);
                flags.axes.push(Axis {
                    key: key.to_owned(),
                    choices,
                    line: None,
                });
            }
        }
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// Whether a comma in `text` more likely groups thousands or marks decimals than separates two values.
/// By form alone `100,200` could be one number too, but lists like it are what commas are for.
fn may_be_one_number(key: &str, text: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let pieces: Vec<_> = text.split(',').collect();
    // 8,192 and 4,194,304.
    let first = pieces[0].rsplit('=').next().unwrap_or_default();
    let groups = &pieces[1..];
    let joined = format!("{first}{}", groups.concat()).parse();
    let is_grouped = !groups.is_empty() && groups.iter().all(|group| group.len() == 3);
    if is_grouped && first != "0" && joined.is_ok_and(u64::is_power_of_two) {
        return true;
    }
    pieces.windows(2).any(|pair| {
        let before = pair[0].rsplit('=').next().unwrap_or_default().trim_start();
        let unit = pair[1].trim_start_matches(|c: char| c.is_ascii_digit());
        let after = &pair[1][..pair[1].len() - unit.len()];
        if !is_number(before) || !is_number(after) {
            return false;
        }
        // 1,024 and 0,05%: nobody writes a list item with a leading zero.
        if after.len() > 1 && after.starts_with('0') {
            return true;
        }
        if pieces.len() > 2 || before == "0" {
            return false;
        }
        // 1,500 and 1,5KiB, where the first value would be a few bytes, or requests a second.
        ["payload", "rate"].contains(&key)
            && before.len() == 1
            && (after.len() == 3 || unit.starts_with(char::is_alphabetic))
    })
}

/// In `min=20ms,50ms`, a value without a key takes the key of the one before.
fn choices(text: &str, flag: &Arg) -> Vec<Vec<String>> {
    let mut key = "";
    let mut choices = Vec::new();
    for value in text.split(',').map(str::trim) {
        choices.push(match (keys::is_repeatable(flag), value.split_once('=')) {
            (true, _) if keys::is_none(value) => Vec::new(),
            (true, Some((own_key, _))) => {
                key = own_key;
                vec![value.to_owned()]
            }
            _ if !key.is_empty() => vec![format!("{key}={value}")],
            _ => vec![value.to_owned()],
        });
    }
    choices
}
