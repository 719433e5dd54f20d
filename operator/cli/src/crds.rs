//! `busway crds`.

use std::{fs, path::PathBuf};

use anyhow::Context;
use busway_api::{Kind, crd, reference};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Write a file for each kind into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the object reference instead
    #[arg(long, conflicts_with = "out")]
    markdown: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    if args.markdown {
        say(reference::markdown()?.trim_end());
        return Ok(());
    }
    for kind in Kind::ALL {
        let yaml = crd::yaml(kind)?;
        match &args.out {
            None => say(format_args!("---\n{}", yaml.trim_end())),
            Some(folder) => {
                let file = folder.join(format!("{}.yaml", crd::name(kind)));
                let written = fs::create_dir_all(folder).and_then(|()| fs::write(&file, yaml));
                written.with_context(|| format!("cannot write {}", file.display()))?;
            }
        }
    }
    Ok(())
}
