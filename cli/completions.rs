//! `staddle completions`: a script for a shell, with the words of the Hadoop-style commands too.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{Command, builder::PossibleValuesParser};
use clap_complete::Shell;

use crate::{balancer, dfsadmin, fs, fsck, haadmin};

pub fn print(shell: Shell, mut command: Command) -> Result<ExitCode> {
    let words = [
        ("fs", fs::command_words()),
        ("dfsadmin", flags_in(&dfsadmin::summary())),
        ("haadmin", flags_in(haadmin::USAGE)),
        ("fsck", flags_in(fsck::USAGE)),
        ("balancer", flags_in(balancer::USAGE)),
    ];
    for (name, words) in words {
        // Clap keeps its texts for the life of the process.
        let words = PossibleValuesParser::new(words.into_iter().map(|word| &*word.leak()));
        command = command.mut_subcommand(name, |it| it.mut_arg("args", |args| args.value_parser(words)));
    }
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "staddle", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

fn flags_in(usage: &str) -> Vec<String> {
    let words = usage.split(|letter: char| !letter.is_ascii_alphabetic() && letter != '-');
    let is_flag = |word: &&str| word.starts_with('-') && !word.ends_with('-');
    let mut flags: Vec<_> = words.filter(is_flag).map(str::to_owned).collect();
    flags.sort();
    flags.dedup();
    flags
}
