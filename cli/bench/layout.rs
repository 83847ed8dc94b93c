//! Where the numbered files of a run are. Each number has a path of its own, written without an allocation.

use super::args::BenchArgs;

const NAME_DIGITS: usize = 10;
const DIRECTORY_DIGITS: usize = 8;
/// The digits, and the letter that a rename changes.
pub const MIN_NAME_BYTES: usize = NAME_DIGITS + 1;
/// Odd, so multiplying by it gives each number different digits.
const SCATTER: u64 = 0x9E_3779_B97F;

pub struct Layout {
    /// Ends with a slash.
    top: String,
    /// A slash, and the start of every name. Real names share their start too.
    stem: String,
    files_per_directory: u64,
    multiplier: u64,
}

impl Layout {
    pub fn new(home: &str, args: &BenchArgs) -> Self {
        let stem = "part-".chars().cycle().take(usize::from(args.name_length) - MIN_NAME_BYTES);
        Self {
            top: format!("{home}/{}", "level/".repeat(usize::from(args.depth) - 2)),
            stem: "/".chars().chain(stem).collect(),
            files_per_directory: args.files_per_directory,
            multiplier: if args.random { SCATTER } else { 1 },
        }
    }

    /// How many directories the first `files` fill, counting the first one in any case.
    pub fn full_directories(&self, files: u64) -> u64 {
        (files / self.files_per_directory).max(1)
    }

    pub fn write_directory(&self, path: &mut String, directory: u64) {
        path.clone_from(&self.top);
        push_hex::<DIRECTORY_DIGITS>(path, directory);
    }

    pub fn write_file(&self, path: &mut String, number: u64, renamed: bool) {
        self.write_directory(path, number / self.files_per_directory);
        path.push_str(&self.stem);
        push_hex::<NAME_DIGITS>(path, number.wrapping_mul(self.multiplier));
        path.push(if renamed { 'y' } else { 'x' });
    }

    pub fn file(&self, number: u64) -> String {
        let mut path = String::new();
        self.write_file(&mut path, number, false);
        path
    }
}

fn push_hex<const DIGITS: usize>(text: &mut String, number: u64) {
    let digits: [u8; DIGITS] =
        std::array::from_fn(|at| b"0123456789abcdef"[(number >> (4 * (DIGITS - 1 - at))) as usize & 15]);
    text.push_str(str::from_utf8(&digits).expect("digits are ASCII"));
}
