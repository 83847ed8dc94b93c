//! Turns operands into items, expanding Hadoop's globs with the calls that Hadoop would make, so that
//! they need the same permissions.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use staddle_client::path::{self, Uri};
use staddle_rpc::exception;

use super::{
    item::{self, Item},
    ordered::CALLS_AT_ONCE,
    pattern::{BadPattern, Pattern, alternatives},
    shell::{NOT_FOUND, Shell, is_exception, path_error},
};

/// The items of all `operands`. Those that fail or match nothing are reported and left out.
pub async fn expand_all(shell: &Shell, operands: &[String]) -> Result<Vec<Item>> {
    expand_each(shell, operands, false).await
}

pub async fn expand_each(shell: &Shell, operands: &[String], may_match_nothing: bool) -> Result<Vec<Item>> {
    let expand = async |operand: &String| {
        let matches = expand(shell, operand).await?;
        ensure!(may_match_nothing || !matches.is_empty(), path_error(operand, NOT_FOUND));
        Ok(matches)
    };
    let mut expansions = stream::iter(operands).map(&expand).buffered(CALLS_AT_ONCE);
    let mut items = Vec::new();
    while let Some(matches) = expansions.next().await {
        items.extend(shell.report(matches)?.into_iter().flatten());
    }
    Ok(items)
}

/// The one item that `operand` must stand for.
pub async fn expand_one(shell: &Shell, operand: &str) -> Result<Item> {
    let mut matches = expand(shell, operand).await?;
    ensure!(matches.len() <= 1, path_error(operand, "Too many matches"));
    matches.pop().ok_or_else(|| path_error(operand, NOT_FOUND))
}

/// What a glob matches, in order. An operand without wildcards is one item, whether or not it exists.
pub async fn expand(shell: &Shell, operand: &str) -> Result<Vec<Item>> {
    let (start, uri) = (shell.working_directory(operand)?, Uri::parse(operand));
    if (uri.path.len() - uri.path.trim_end_matches('\\').len()) % 2 == 1 {
        let (glob, end) = (uri.path, uri.path.encode_utf16().count());
        return Err(
            BadPattern(format!("An escaped character does not present for glob {glob} at {end}")).into()
        );
    }
    let globs = alternatives(uri.path, |group| group.contains('/'))?;
    let mut has_wildcard = globs.len() > 1;
    let mut items = Vec::new();
    for glob in globs {
        let glob = path::resolve(&escape(&start.path), &glob);
        let mut names = glob.split('/').filter(|name| !name.is_empty()).peekable();
        let mut found = vec![Item { place: start.at("/"), shown: String::new(), status: None }];
        while let Some(name) = names.next() {
            let pattern = Pattern::parse(name)?;
            if let Some(literal) = pattern.literal() {
                found = found.iter().map(|item| item.child(&literal)).collect();
                continue;
            }
            has_wildcard = true;
            let only_directories = names.peek().is_some();
            let listings =
                stream::iter(found).map(|parent| matching_children(parent, &pattern, only_directories));
            found = listings.buffered(CALLS_AT_ONCE).try_concat().await?;
        }
        items.extend(stream::iter(found).map(look_up).buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await?);
    }
    items.retain(|item| item.status.is_some() || !has_wildcard);
    for item in &mut items {
        item.shown =
            if item.status.is_some() { show(uri, &start.path, &item.place.path) } else { unescape(operand) };
    }
    item::sort(&mut items);
    Ok(items)
}

async fn look_up(Item { place, shown, status }: Item) -> Result<Item> {
    if status.is_some() {
        return Ok(Item { place, shown, status });
    }
    let place = place.checked()?;
    Ok(Item { status: place.status().await?, place, shown })
}

async fn matching_children(parent: Item, pattern: &Pattern, only_directories: bool) -> Result<Vec<Item>> {
    let parent = look_up(parent).await?;
    if !parent.is_directory() {
        return Ok(Vec::new());
    }
    let mut children = match parent.children().await {
        // Deleted since it was found.
        Err(error) if is_exception(&error, exception::FILE_NOT_FOUND) => Vec::new(),
        other => other?,
    };
    children
        .retain(|child| (child.is_directory() || !only_directories) && pattern.matches(child.place.name()));
    Ok(children)
}

/// `path` in the style of the operand that it came from.
fn show(operand: Uri, home: &str, path: &str) -> String {
    if let Some(scheme) = operand.scheme {
        return format!("{scheme}://{}{path}", operand.authority.unwrap_or_default());
    }
    if operand.path.starts_with('/') {
        return path.into();
    }
    let names = |path| str::split(path, '/').filter(|name| !name.is_empty());
    let shared = names(home).zip(names(path)).take_while(|(left, right)| left == right).count();
    let relative: Vec<_> = names(home).skip(shared).map(|_| "..").chain(names(path).skip(shared)).collect();
    if relative.is_empty() { ".".into() } else { relative.join("/") }
}

fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|letter| "\\*?[{".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

fn unescape(text: &str) -> String {
    let mut letters = text.chars();
    std::iter::from_fn(|| {
        letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) })
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_is_shown_as_its_operand_was_written() {
        let shown = |operand, path| show(Uri::parse(operand), "/user/ann", path);
        assert_eq!(shown("*", "/user/ann/a"), "a");
        assert_eq!(shown("../*", "/user/bob"), "../bob");
        assert_eq!(shown("./", "/user/ann"), ".");
        assert_eq!(shown("hdfs://local/*", "/a"), "hdfs://local/a");
    }
}
