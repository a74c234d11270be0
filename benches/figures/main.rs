//! Prints the tables of `docs/performance.md`. Name some of them to print only those.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod answers;
mod blocks;
mod fast;
mod kcp;
mod long_links;
mod measure;
mod network;
mod protocols;
mod recordings;
mod runs;
mod soak;
mod stream;
mod sweeps;
mod systems;

fn main() {
    if std::env::var_os("LAB_HOST").is_some() {
        return match std::env::args().nth(1).as_deref() {
            Some("stream") => stream::run_host(),
            _ => network::flood(),
        };
    }
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|a| !a.starts_with('-'))
        .collect();
    for (name, print) in [
        ("speed", runs::speed as fn()),
        ("ceiling", protocols::ceiling),
        ("loss", runs::loss),
        ("fast", fast::under_loss),
        ("fast-wan", fast::on_a_wan),
        ("fast-options", fast::options),
        ("wan", long_links::consensus),
        ("wan-stream", long_links::streams),
        ("blocks", blocks::against_peers),
        ("blocks-corners", blocks::corners),
        ("blocks-switch", blocks::in_processes),
        ("stream", stream::sharing),
        ("scaling", runs::scaling),
        ("schemes", protocols::schemes),
        ("protocols", protocols::on_a_wan),
        ("sim", protocols::simulator),
        ("transports", runs::transports),
        ("idle", runs::idle),
        ("memory", runs::memory),
        ("soak", soak::all),
        ("link", network::link),
        ("switch", network::switch),
        ("recording", recordings::cost),
        ("reading", recordings::reading),
        ("sweep", sweeps::overhead),
        ("hosts", sweeps::on_hosts),
        ("report", sweeps::report),
        ("shares", answers::shares),
        ("tune", answers::tune),
        ("gate", answers::gate),
        ("etcd", systems::etcd),
        ("etcd-guest", systems::etcd_in_a_guest),
    ] {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            print();
        }
    }
}
