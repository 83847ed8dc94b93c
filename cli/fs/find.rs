//! `-find`. Hadoop's only operator is "and", so an expression is a list of terms.

use anyhow::{Result, bail, ensure};

use super::{
    flags::{Flags, MANY, misuse},
    pattern::Pattern,
    shell::Shell,
    walk::Walk,
};

enum Term {
    Name(Pattern),
    NameInAnyCase(Pattern),
    Print { end: char },
}

pub async fn run(shell: &Shell, words: Vec<String>) -> Result<()> {
    // -L and -H say which symbolic links to follow, and HDFS has none.
    let mut flags = Flags::parse(words, "L H *", 1..=MANY)?;
    let paths = flags.operands.iter().take_while(|word| !word.starts_with('-')).count();
    let terms = parse(flags.operands.split_off(paths))?;
    Walk::pipelined(shell)
        .descending(true)
        .operands(&flags.operands_or("."), async |item, output| {
            item.existing()?;
            for term in &terms {
                match term {
                    Term::Name(pattern) if !pattern.matches(item.place.name()) => break,
                    Term::NameInAnyCase(pattern) if !pattern.matches(&item.place.name().to_lowercase()) => {
                        break;
                    }
                    Term::Print { end } => output.text += &format!("{}{end}", item.shown),
                    _ => {}
                }
            }
            Ok(())
        })
        .await
}

fn parse(words: Vec<String>) -> Result<Vec<Term>> {
    let mut terms = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let mut pattern = |change: fn(&str) -> String| {
            let text = words.next().ok_or_else(|| misuse(format!("{word} needs a pattern")))?;
            Pattern::parse(&change(&text)).map_err(|error| misuse(error.to_string()))
        };
        match word.as_str() {
            "-name" => terms.push(Term::Name(pattern(str::to_owned)?)),
            "-iname" => terms.push(Term::NameInAnyCase(pattern(str::to_lowercase)?)),
            "-print" => terms.push(Term::Print { end: '\n' }),
            "-print0" => terms.push(Term::Print { end: '\0' }),
            "-a" | "-and" => ensure!(
                !terms.is_empty() && words.len() > 0,
                misuse(format!("{word} needs a term on each side"))
            ),
            "(" | ")" => {}
            _ => bail!("Unexpected argument: {word}"),
        }
    }
    if !terms.iter().any(|term| matches!(term, Term::Print { .. })) {
        terms.push(Term::Print { end: '\n' });
    }
    Ok(terms)
}
