//! What the targets share: inputs of several parts, the stored fixtures, and a file for parsers that need one.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// With a mark in place of lengths, a part can grow or shrink and leave the others whole.
const MARK: &[u8; 4] = b"\xfe--\xfe";

pub fn join(parts: &[&[u8]]) -> Vec<u8> {
    parts.join(&MARK[..])
}

/// There is always one.
pub fn parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(at) = input.windows(MARK.len()).position(|window| window == MARK) {
        parts.push(&input[..at]);
        input = &input[at + MARK.len()..];
    }
    parts.push(input);
    parts
}

/// The one of `choices` that the first byte stands for, and the rest of the input.
pub fn choose<'a, 'b, T>(choices: &'a [T], input: &'b [u8]) -> (&'a T, &'b [u8]) {
    let (&first, rest) = input.split_first().unwrap_or((&0, &[]));
    (&choices[usize::from(first) % choices.len()], rest)
}

/// The input of which [`choose`] makes this.
pub fn chosen(choice: usize, rest: &[u8]) -> Vec<u8> {
    [&[choice as u8], rest].concat()
}

/// The names and bytes of a node's files that start with `prefix`, in order.
pub fn fixtures(node: &str, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/v1").join(node);
    let mut paths: Vec<PathBuf> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let read =
        |path: PathBuf| (path.file_name().unwrap().to_str().unwrap().to_owned(), fs::read(&path).unwrap());
    paths.into_iter().map(read).filter(|(name, _)| name.starts_with(prefix)).collect()
}

pub fn file_with(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}
