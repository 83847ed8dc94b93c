//! Sizes as Hadoop prints them.

pub fn format_size(bytes: u64, human: bool) -> String {
    if !human || bytes < 1024 {
        return bytes.to_string();
    }
    let power = bytes.ilog(1024);
    let unit = 1024u64.pow(power);
    let letter = |power: u32| char::from(b"KMGTPE"[power as usize - 1]);
    // Halves round up, as in Java.
    let tenths = (u128::from(bytes) * 10 + u128::from(unit / 2)) / u128::from(unit);
    if bytes.is_multiple_of(unit) {
        format!("{} {}", bytes / unit, letter(power))
    } else if tenths == 10_240 {
        format!("1.0 {}", letter(power + 1))
    } else {
        format!("{}.{} {}", tenths / 10, tenths % 10, letter(power))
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
