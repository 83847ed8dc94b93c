//! Sizes as Hadoop prints them.

pub fn format_size(bytes: u64, human: bool) -> String {
    if !human || bytes < 1024 { bytes.to_string() } else { scaled(bytes, 1) }
}

/// As in the reports of the administration commands: `512 B`, `1.25 KB`.
pub fn describe_bytes(bytes: u64) -> String {
    if bytes < 1024 { format!("{bytes} B") } else { scaled(bytes, 2) + "B" }
}

fn scaled(bytes: u64, decimals: usize) -> String {
    let power = bytes.ilog(1024);
    let (unit, one) = (1024u64.pow(power), 10u128.pow(decimals as u32));
    let letter = |power: u32| char::from(b"KMGTPE"[power as usize - 1]);
    // Halves round up, as in Java.
    let parts = (u128::from(bytes) * one + u128::from(unit / 2)) / u128::from(unit);
    if bytes.is_multiple_of(unit) {
        format!("{} {}", bytes / unit, letter(power))
    } else if parts == 1024 * one {
        format!("1.{:0decimals$} {}", 0, letter(power + 1))
    } else {
        format!("{}.{:0decimals$} {}", parts / one, parts % one, letter(power))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_sizes_go_without_a_decimal() {
        let sizes =
            [1023, 1024, 1025, 1280, (1 << 20) - 1, 3 << 30, u64::MAX].map(|bytes| format_size(bytes, true));
        assert_eq!(sizes, ["1023", "1 K", "1.0 K", "1.3 K", "1.0 M", "3 G", "16.0 E"]);
    }
}
