//! Does one thing to each item, and perhaps to all below it. Output and errors keep the items' order.

use std::fmt::{Display, Write};

use anyhow::Result;

use super::{
    glob,
    item::Item,
    ordered::{CALLS_AT_ONCE, Overlaps, Task, run_in_order},
    shell::Shell,
};

/// What a visit prints, held until its turn.
#[derive(Default)]
pub struct Output {
    pub text: String,
    /// A line for standard error that is no error.
    pub remark: Option<String>,
}

impl Output {
    pub fn line(&mut self, line: impl Display) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }
}

pub struct Walk<'a> {
    shell: &'a Shell,
    at_once: usize,
    descends: bool,
}

impl<'a> Walk<'a> {
    /// Items that share no part of the tree are visited together.
    pub fn pipelined(shell: &'a Shell) -> Self {
        Self { shell, at_once: CALLS_AT_ONCE, descends: false }
    }

    /// A visit may use the shell's output and standard input directly.
    pub fn one_by_one(shell: &'a Shell) -> Self {
        Self { shell, at_once: 1, descends: false }
    }

    /// A directory is listed after its visit, and only if that succeeded.
    pub fn descending(self, descends: bool) -> Self {
        Self { descends, ..self }
    }

    /// An operand that is no glob is visited even if it is missing.
    pub async fn operands(
        self,
        operands: &[String],
        visit: impl AsyncFn(&Item, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let items = glob::expand_all(self.shell, operands).await?;
        self.items(items, visit).await
    }

    pub async fn items(
        self,
        items: Vec<Item>,
        visit: impl AsyncFn(&Item, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let mut overlaps = Overlaps::default();
        let tasks =
            items.into_iter().map(|item| Task { waits: overlaps.add(&item.place), work: item }).collect();
        let run = async |item: Item| {
            let (mut output, mut children) = (Output::default(), Vec::new());
            let mut outcome = visit(&item, &mut output).await;
            if outcome.is_ok() && self.descends && item.is_directory() {
                outcome = item.children().await.map(|found| children = found);
            }
            ((output, outcome), children.into_iter().map(Task::from).collect())
        };
        let accept = |(output, outcome): (Output, Result<()>)| {
            self.shell.write(output.text.as_bytes())?;
            output.remark.inspect(|remark| self.shell.remark(remark));
            self.shell.report(outcome).map(drop)
        };
        run_in_order(tasks, self.at_once, run, accept).await
    }
}
