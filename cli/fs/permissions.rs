//! `-chmod`, `-chown` and `-chgrp`. What is already as asked is not sent, so it needs no permission.

use anyhow::{Context, Result, ensure};

use super::{
    flags::{Flags, MANY, misuse},
    shell::Shell,
    walk::Walk,
};

/// How one digit of a mode changes.
#[derive(Clone, Copy)]
struct Change {
    operator: char,
    bits: u16,
    /// `X`: the execute bit is not given to a file that nobody may execute.
    is_execute_conditional: bool,
}

/// For the sticky bit, the owner, the group and the others.
struct ModeChange([Change; 4]);

impl ModeChange {
    fn parse(text: &str) -> Option<Self> {
        let plain = |operator, bits| Change { operator, bits, is_execute_conditional: false };
        let digits = text.trim().strip_prefix('+').unwrap_or(text.trim());
        if matches!(digits.len(), 3 | 4) && digits.bytes().all(|digit| digit.is_ascii_digit()) {
            let mode = u16::from_str_radix(digits, 8).ok().filter(|mode| *mode <= 0o1777)?;
            return Some(Self([9, 6, 3, 0].map(|shift| plain('=', mode >> shift & 7))));
        }
        let mut changes = [plain('+', 0); 4];
        let clauses = text.trim_end_matches(|letter: char| letter == ',' || letter.is_whitespace());
        // A mode starts with a clause, and commas may be repeated after it.
        for (_, clause) in clauses
            .split(',')
            .map(str::trim)
            .enumerate()
            .filter(|(index, clause)| *index == 0 || !clause.is_empty())
        {
            let (who, rest) = clause.split_at(clause.find(|letter| !"ugoa".contains(letter))?);
            let (operators, letters) = rest.split_at(rest.find(|letter| !"+=-".contains(letter))?);
            let operator = operators.chars().last()?;
            let mut change = Change { is_execute_conditional: letters.contains('X'), ..plain(operator, 0) };
            for letter in letters.chars() {
                change.bits |= [4, 2, 1, 1, 0]["rwxXt".find(letter)?];
            }
            let is_for = |class| who.contains(class) || !who.contains(['u', 'g', 'o']);
            for (slot, class) in changes[1..].iter_mut().zip(['u', 'g', 'o']) {
                *slot = if is_for(class) { change } else { *slot };
            }
            if is_for('o') {
                changes[0] = plain(operator, letters.contains('t').into());
            }
        }
        Some(Self(changes))
    }

    fn apply(&self, mode: u16, is_directory: bool) -> u16 {
        let may_execute = is_directory || mode & 0o111 != 0;
        let digit = |(change, shift): (&Change, u16)| {
            let old = mode >> shift & 7;
            let bits =
                if change.is_execute_conditional && !may_execute { change.bits & !1 } else { change.bits };
            let new = match change.operator {
                '+' => old | bits,
                '-' => old & !bits,
                _ => bits,
            };
            new << shift
        };
        self.0.iter().zip([9, 6, 3, 0]).map(digit).sum()
    }
}

pub async fn chmod(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "R *", 2..=MANY)?;
    let text = flags.operands.remove(0);
    let change = ModeChange::parse(&text)
        .ok_or_else(|| misuse(format!("chmod : mode '{text}' does not match the expected pattern.")))?;
    Walk::pipelined(shell)
        .descending(flags.has("R"))
        .operands(&flags.operands, async |item, _| {
            let status = item.existing()?;
            let mode = change.apply(status.mode, status.is_directory);
            if mode == status.mode {
                return Ok(());
            }
            item.place
                .set_mode(mode)
                .await
                .with_context(|| format!("changing permissions of '{}'", item.shown))
        })
        .await
}

fn is_name(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-+_./@".contains(letter))
}

pub async fn chown(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "R", 2..=MANY)?;
    let text = flags.operands.remove(0);
    let (owner, group) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
    ensure!(
        is_name(owner) && is_name(group),
        misuse(format!("'{text}' does not match expected pattern for [owner][:group]."))
    );
    ensure!(
        !(owner.is_empty() && group.is_empty()),
        misuse(format!("'{text}' does not specify owner or group."))
    );
    set_owners(shell, &flags, owner, group).await
}

pub async fn chgrp(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "R", 2..=MANY)?;
    let text = flags.operands.remove(0);
    let group = text.trim();
    ensure!(
        !group.is_empty() && is_name(group),
        misuse(format!("'{text}' does not match expected pattern for group"))
    );
    set_owners(shell, &flags, "", group).await
}

async fn set_owners(shell: &Shell, flags: &Flags, owner: &str, group: &str) -> Result<()> {
    Walk::pipelined(shell)
        .descending(flags.has("R"))
        .operands(&flags.operands, async |item, _| {
            let status = item.existing()?;
            let owner = if owner == status.owner { "" } else { owner };
            let group = if group == status.group { "" } else { group };
            if owner.is_empty() && group.is_empty() {
                return Ok(());
            }
            item.place
                .set_owner(owner, group)
                .await
                .with_context(|| format!("changing ownership of '{}'", item.shown))
        })
        .await
}
