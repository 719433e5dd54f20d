//! The `busway` binary. It exits with 0 on success, 1 on failure and 2 on wrong usage. `plan` can also use 3.

mod broker;
mod crds;
mod credentials;
mod deploy;
mod dev;
mod graph;
mod import;
mod manifests;
mod messages;
mod operator;
mod reach;
mod schemas;
mod service;
mod terminal;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Azure Service Bus from Kubernetes manifests: on Azure, in a cluster and on a laptop.
#[derive(Parser)]
#[command(name = "busway", version)]
enum Command {
    /// Run the manifests on a local broker, and follow edits to them
    Dev(dev::Args),
    /// Check manifests against every rule that needs no backend
    Validate(validate::Args),
    #[command(flatten)]
    Deploy(deploy::Command),
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Messages(messages::Command),
    /// Draw topics, filters, forwards and who may send or receive
    Graph(graph::Args),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Run the Kubernetes operator, in a pod or from KUBECONFIG
    Operator(operator::Args),
    /// Run one broker, as the operator's StatefulSets do
    Broker(broker::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
}

/// kubectl runs `kubectl busway` as a program named kubectl-busway.
fn read_command() -> Command {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-busway");
    let matches = Command::command().bin_name(if is_plugin { "kubectl busway" } else { "busway" }).get_matches();
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "busway", &mut script);
    Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
}

/// The broker frees on one thread what it allocated on another. Under churn, glibc needs more memory for that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = match read_command() {
        Command::Dev(args) => service::run("warn", dev::run(args)),
        Command::Operator(args) => service::serve(args.logs, operator::run(args)),
        Command::Broker(args) => service::serve(args.logs, broker::run(args)),
        Command::Validate(args) => validate::run(&args),
        Command::Graph(args) => graph::run(&args),
        Command::Completions { shell } => print_completions(shell),
        Command::Crds(args) => crds::run(&args),
        Command::Deploy(command) => deploy::run(command),
        Command::Import(command) => import::run(command),
        Command::Messages(command) => messages::run(command),
    };
    result.map_or_else(
        |error| {
            terminal::warn(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_offers_only_the_flags_that_a_command_can_use() {
        let mut busway = Command::command();
        for (flag, offering, refusing) in
            [("--context", "plan", ["apply", "destroy"]), ("--arm-id", "peek", ["backup", "restore"])]
        {
            let mut offers = |name| busway.find_subcommand_mut(name).unwrap().render_help().to_string().contains(flag);
            assert!(offers(offering) && !refusing.into_iter().any(offers), "{flag}");
        }
    }
}
