//! `transport-lab exec`.

use loss_experiments::{
    LabError,
    exec::{self, ExecConfig},
};

use crate::{exit::Exit, output, summary};

/// Runs any programs on the lab network, one on each host
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab exec --delay 20ms --host true --host 'ping -c 3 $LAB_ADDR_0'
  transport-lab exec --loss 1% --bandwidth 100mbit \\
      --host 'iperf3 -s' --host 'sleep 0.5; iperf3 -c $LAB_ADDR_0 -t 3'

Each command has its number in LAB_HOST, its address in LAB_ADDR, and everyone's in LAB_ADDR_0,
LAB_ADDR_1, …; the names r0, r1, … resolve too. All end when the last-named does, whose exit status
is passed on. With --json, what they print goes to stderr.")]
pub struct Args {
    #[command(flatten)]
    config: ExecConfig,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let launcher = super::launcher()?;
    let interrupt = super::interrupt()?;
    let Some(result) = exec::exec(&args.config, &launcher, &interrupt, json)? else {
        return Ok(Exit::INTERRUPTED);
    };
    if json {
        output::print_json(&result)?;
    } else {
        for host in &result.hosts {
            if let Some(status @ 1..) = host.exit_status {
                output::note(&format!("{} exited with {status}", host.name));
            }
        }
        output::note(&format!(
            "network  {}\ntcp      {}, profile {}\npackets  {}",
            summary::network(&result.config),
            result.transport.congestion_control,
            result.transport.rto,
            summary::packets(&result.network)
        ));
        if result.simulated {
            let status = summary::simulated(result.guest.as_ref());
            output::note(&format!("status   {status}"));
        }
        output::note_warnings(&result.warnings);
    }
    Ok(result.exit_status.map_or(Exit::INTERRUPTED, Exit))
}
