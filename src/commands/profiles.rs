//! `transport-lab profiles`.

use loss_experiments::LabError;
use profiles::{NetworkProfile, ProfileError, RtoProfile, Section, names::UnknownName};

use crate::{Exit, output};

/// Lists the RTO and network profiles, or prints one as a file to start your own from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab profiles
  transport-lab profiles S50 > mine.toml
  transport-lab profiles wan-aws > my-network.toml
  transport-lab profiles mine.toml          checks the file, and shows how it is read")]
pub struct Args {
    /// A built-in name, a profile file or an RTT matrix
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
    let errors = match (RtoProfile::load(name), NetworkProfile::load(name)) {
        (Ok(profile), _) => return output::show(json, &profile, || profile.to_toml()),
        (_, Ok(profile)) => return output::show(json, &profile, || profile.to_toml()),
        (Err(as_rto), Err(as_network)) => (as_rto, as_network),
    };
    let known = RtoProfile::built_in_names().chain(NetworkProfile::built_in_names());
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
    let rto = RtoProfile::built_in_names()
        .map(RtoProfile::load)
        .collect::<Result<Vec<_>, _>>()?;
    let networks = NetworkProfile::built_in_names().map(NetworkProfile::load);
    let networks = networks.collect::<Result<Vec<_>, _>>()?;
    output::show(
        json,
        &serde_json::json!({ "rto": rto, "network": networks }),
        || {
            let rows = networks
                .iter()
                .map(|one| vec![one.name.clone(), one.description.clone()]);
            let rows: Vec<_> = [vec!["network".to_owned()]]
                .into_iter()
                .chain(rows)
                .collect();
            format!("{}\n{}", list(&rto), output::table(&rows, 2))
        },
    )
}

fn list(profiles: &[RtoProfile]) -> String {
    let heading = [
        "profile",
        "transport",
        "initial",
        "min",
        "max",
        "ack_delay",
        "",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for profile in profiles {
        let mut timers: Vec<_> = Section::ALL
            .iter()
            .map(|p| (*p, profile.timers(*p)))
            .collect();
        timers.dedup_by_key(|(_, timers)| *timers);
        timers.retain(|(_, timers)| *timers != Default::default());
        for (section, values) in timers {
            let is_for_all = Section::ALL.iter().all(|p| profile.timers(*p) == values);
            let transport = if is_for_all {
                "all".to_owned()
            } else {
                section.to_string()
            };
            let values = values
                .by_key()
                .map(|(_, t)| t.map_or("stock".to_owned(), |t| t.to_string()));
            let (name, description) = (profile.name.clone(), profile.description.clone());
            rows.push([&[name, transport][..], &values, &[description]].concat());
        }
    }
    output::table(&rows, heading.len())
}
