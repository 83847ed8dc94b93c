//! Permission bits as people read them.

/// `drwxr-xr-t`, with the sticky bit in the last place.
pub fn mode_string(is_directory: bool, mode: u32) -> String {
    let mut text = String::from(if is_directory { "d" } else { "-" });
    for (place, letter) in "rwxrwxrwx".chars().enumerate() {
        text.push(match (mode & (0o400 >> place) != 0, place == 8 && mode & 0o1000 != 0) {
            (true, false) => letter,
            (false, false) => '-',
            (true, true) => 't',
            (false, true) => 'T',
        });
    }
    text
}
