//! `transport-lab exec`.

use loss_experiments::{
    LabError,
    exec::{self, ExecConfig, TcpInForce},
};

use crate::{Exit, output, summary};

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
    let (launcher, interrupt) = (super::launcher()?, super::interrupt()?);
    let Some(result) = exec::exec(&args.config, &launcher, &interrupt, json)? else {
        return Ok(Exit::INTERRUPTED);
    };
    if json {
        output::print_json(&result)?;
    } else {
        let ended = result
            .hosts
            .iter()
            .filter_map(|host| Some((host.name, host.exit_status?)));
        for (name, status) in ended.filter(|(_, status)| *status != 0) {
            output::note(&format!("{name} exited with {status}"));
        }
        let (network, packets) = (
            summary::network(&result.config),
            summary::packets(&result.network),
        );
        let warnings = output::warnings(&result.warnings);
        let TcpInForce {
            rto,
            congestion_control,
            ..
        } = &result.transport;
        let tcp = format!("{congestion_control}, profile {rto}");
        output::note(
            format!("network  {network}\ntcp      {tcp}\npackets  {packets}\n{warnings}")
                .trim_end(),
        );
    }
    Ok(result.exit_status.map_or(Exit::INTERRUPTED, Exit))
}
