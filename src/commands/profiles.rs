//! `transport-lab profiles`.

use loss_experiments::LabError;
use profiles::{
    NetworkProfile, ProfileError, RtoProfile, Section, System, TrafficPattern, names::UnknownName,
};

use serde_json::json;

use crate::{
    exit::Exit,
    output::{self, row},
};

/// Lists the RTO profiles, networks, traffic presets and systems, or prints one as a file to start your own from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab profiles
  transport-lab profiles S50 > mine.toml
  transport-lab profiles wan-aws > my-network.toml
  transport-lab profiles leader-block > my-traffic.toml
  transport-lab profiles mine.toml          checks the file, and shows how it is read")]
pub struct Args {
    /// A built-in name, a profile, a traffic file, a system file or a table of round trips
    name: Option<String>,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    match &args.name {
        Some(name) => show_one(name, json)?,
        None => show_all(json)?,
    }
    Ok(Exit::DONE)
}

fn show_one(name: &str, json: bool) -> Result<(), LabError> {
    match TrafficPattern::load(name) {
        Ok(pattern) => return output::show(json, &pattern, || pattern.to_toml()),
        Err(error) if TrafficPattern::has_steps(name) => return Err(error.into()),
        Err(_) => {}
    }
    match System::load(name) {
        Ok(system) => return output::show(json, &system, || system.to_toml()),
        Err(error) if System::has_commands(name) => return Err(error.into()),
        Err(_) => {}
    }
    let errors = match (RtoProfile::load(name), NetworkProfile::load(name)) {
        (Ok(profile), _) => return output::show(json, &profile, || profile.to_toml()),
        (_, Ok(profile)) => return output::show(json, &profile, || profile.to_toml()),
        (Err(as_rto), Err(as_network)) => (as_rto, as_network),
    };
    let known = RtoProfile::built_in_names()
        .chain(NetworkProfile::built_in_names())
        .chain(TrafficPattern::built_in_names())
        .chain(System::built_in_names());
    Err(LabError::BadInput(match errors {
        (ProfileError::Unknown(_), _) => UnknownName::new("profile", name, known).to_string(),
        (ProfileError::Unreadable { cause, .. }, _) => {
            format!("cannot read the profile {name}: {cause}")
        }
        (_, as_network) if NetworkProfile::is_matrix(name) => as_network.to_string(),
        (as_rto, as_network) if as_rto.to_string() == as_network.to_string() => as_rto.to_string(),
        (as_rto, as_network) => {
            format!("as an RTO profile: {as_rto}\n       as a network: {as_network}")
        }
    }))
}

fn show_all(json: bool) -> Result<(), LabError> {
    let rto = RtoProfile::built_in_names().map(RtoProfile::load);
    let rto = rto.collect::<Result<Vec<_>, _>>()?;
    let networks = NetworkProfile::built_in_names().map(NetworkProfile::load);
    let networks = networks.collect::<Result<Vec<_>, _>>()?;
    let patterns = TrafficPattern::built_in_names().map(TrafficPattern::load);
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    let systems = System::built_in_names().map(System::load);
    let systems = systems.collect::<Result<Vec<_>, _>>()?;
    let all = json!({ "rto": rto, "network": networks, "traffic": patterns, "system": systems });
    output::show(json, &all, || {
        let mut rows = vec![row(&["network"])];
        rows.extend(networks.iter().map(|it| row(&[&it.name, &it.description])));
        rows.extend([Vec::new(), row(&["traffic"])]);
        rows.extend(patterns.iter().map(|it| row(&[&it.name, &it.description])));
        rows.extend([Vec::new(), row(&["system"])]);
        rows.extend(systems.iter().map(|it| row(&[&it.name, &it.description])));
        format!("{}\n{}", rto_table(&rto), output::table(&rows, 2))
    })
}

fn rto_table(profiles: &[RtoProfile]) -> String {
    let heading = row(&["profile", "transport", "initial", "min", "max", "ack_delay"]);
    let mut rows = vec![heading];
    for profile in profiles {
        let mut sections = Vec::from_iter(Section::ALL.iter().map(|it| (it, profile.timers(*it))));
        sections.dedup_by_key(|(_, timers)| *timers);
        let is_uniform = sections.len() == 1;
        sections.retain(|(_, timers)| *timers != Default::default());
        for (section, timers) in sections {
            let transport = if is_uniform {
                "all"
            } else {
                &section.to_string()
            };
            let mut cells = row(&[&profile.name, transport]);
            for (_, time) in timers.by_key() {
                cells.push(time.map_or("stock".to_owned(), |time| time.to_string()));
            }
            cells.push(profile.description.clone());
            rows.push(cells);
        }
    }
    output::table(&rows, usize::MAX)
}
