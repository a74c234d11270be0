//! Which step waits for which, and whether that makes sense among any number of nodes.

use super::{
    tables::{Done, Step},
    values::{Count, Receivers, Role, Round},
};
use crate::names::{UnknownName, fold};

/// A line of the file, and what is wrong there.
pub(super) type Refusal = (usize, String);

/// How the steps of a pattern depend on each other, by their indices.
#[derive(Debug, Clone)]
pub struct Order {
    /// The step that each waits for.
    pub after: Vec<Option<usize>>,
    /// The step that begins each one's chain: it waits for nothing, or for the round before.
    pub root: Vec<usize>,
    /// The step that ends a round.
    pub done: usize,
}

fn find(steps: &[Step], name: &str, line: usize) -> Result<usize, Refusal> {
    let unknown = || UnknownName::new("step", name, steps.iter().map(|step| &step.name));
    let index = steps.iter().position(|step| fold(&step.name) == fold(name));
    index.ok_or_else(|| (line, unknown().to_string()))
}

impl Order {
    pub(super) fn of(steps: &[Step], done: &Done) -> Result<Self, Refusal> {
        let mut after = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let name = &step.name;
            if find(steps, name, 0)? != index {
                return Err((step.lines.of("name"), format!("two steps are named {name}")));
            }
            if let Some((key, why)) = contradiction(step) {
                return Err((step.lines.of(key), format!("{name}: {why}")));
            }
            let awaited = step.after.as_ref();
            let awaited = awaited.map(|name| find(steps, name, step.lines.of("after")));
            after.push(awaited.transpose()?);
        }
        let roots = (0..steps.len()).map(|index| root_of(steps, &after, index));
        let order = Self {
            root: roots.collect::<Result<_, _>>()?,
            done: find(steps, &done.after, done.lines.of("after"))?,
            after,
        };
        order.check_rounds(steps, done)?;
        Ok(order)
    }

    fn check_rounds(&self, steps: &[Step], done: &Done) -> Result<(), Refusal> {
        let is_background = |index: usize| steps[self.root[index]].every.is_some();
        let in_background = |index: usize, line| {
            let name = &steps[index].name;
            Err((
                line,
                format!("{name} is background traffic, which no round waits for"),
            ))
        };
        if is_background(self.done) {
            return in_background(self.done, done.lines.of("after"));
        }
        let Some(chained) = steps.iter().find(|step| step.round == Round::Previous) else {
            return Ok(());
        };
        for (step, after) in steps.iter().zip(&self.after) {
            match *after {
                Some(index) if step.round == Round::Previous && is_background(index) => {
                    return in_background(index, step.lines.of("after"));
                }
                None if step.every.is_none() => {
                    let cause = format!(
                        "{} needs an `after`, or its own `every`: {} makes each round begin with \
                         the one before",
                        step.name, chained.name
                    );
                    return Err((step.lines.of("name"), cause));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn root_of(steps: &[Step], after: &[Option<usize>], index: usize) -> Result<usize, Refusal> {
    let mut chain = vec![index];
    let mut last = index;
    while let Some(earlier) = after[last].filter(|_| steps[last].round == Round::Same) {
        if let Some(start) = chain.iter().position(|step| *step == earlier) {
            let mut cause = format!("{} waits for itself", steps[earlier].name);
            for step in &chain[start + 1..] {
                cause += &format!(", through {}", steps[*step].name);
            }
            cause += r#"; for the round before, add round = "previous""#;
            return Err((steps[earlier].lines.of("after"), cause));
        }
        chain.push(earlier);
        last = earlier;
    }
    Ok(last)
}

/// The key that does not go with the step's others, and why.
fn contradiction(step: &Step) -> Option<(&'static str, &'static str)> {
    let waits = step.after.is_some();
    let goes_to_all = step.to == Receivers::Role(Role::All);
    let goes_to_many = goes_to_all || matches!(step.to, Receivers::Random(_));
    Some(if waits && step.every.is_some() {
        ("every", "give after or every, not both")
    } else if !waits && step.count != Count::Number(1) {
        ("count", "count needs after")
    } else if !waits && step.round == Round::Previous {
        ("round", "round needs after")
    } else if step.to == Receivers::Sender && (!waits || step.round == Round::Previous) {
        ("to", "sender needs after, in the same round")
    } else if step.coded.is_some() && (!goes_to_all || step.forward) {
        (
            "coded",
            "a coded message goes to all, and its pieces are passed on without forward",
        )
    } else if step.forward && !goes_to_many {
        (
            "forward",
            "a message that is forwarded goes to all, or to a mesh such as random:8",
        )
    } else {
        return None;
    })
}
