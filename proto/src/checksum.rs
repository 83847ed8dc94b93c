//! Chunk checksums, as they travel in packets and lie in a replica's checksum file: one big-endian
//! `u32` for each chunk of data, the last of which may be short.

use crate::hadoop::{ChecksumProto, ChecksumTypeProto};

/// The bytes of one chunk's checksum.
pub const SUM_BYTES: usize = 4;
/// The largest chunk: one chunk must fit a packet with room to spare.
pub const MAX_CHUNK_BYTES: u32 = 8 << 20;

/// The discriminants are HDFS's, on the wire and on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Algorithm {
    None = 0,
    Crc32 = 1,
    Crc32c = 2,
}

/// How one replica is checksummed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    algorithm: Algorithm,
    chunk_bytes: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidChecksum {
    #[error("checksum type {0} is unknown")]
    Algorithm(i32),
    #[error("{0} bytes per checksum is not between 1 and {MAX_CHUNK_BYTES}")]
    ChunkBytes(u32),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("{data} bytes of data came with {found} bytes of checksums instead of {expected}")]
    SumsLength { data: usize, expected: usize, found: usize },
    /// `offset` is where the chunk starts in the data that was verified.
    #[error("the chunk at offset {offset} does not match its checksum")]
    Mismatch { offset: usize },
}

impl Checksum {
    /// CRC32C over 512 bytes.
    pub const DEFAULT: Self = Self { algorithm: Algorithm::Crc32c, chunk_bytes: 512 };

    /// `algorithm` is an [`Algorithm`]'s number.
    pub fn new(algorithm: i32, chunk_bytes: u32) -> Result<Self, InvalidChecksum> {
        let algorithm = match algorithm {
            0 => Algorithm::None,
            1 => Algorithm::Crc32,
            2 => Algorithm::Crc32c,
            unknown => return Err(InvalidChecksum::Algorithm(unknown)),
        };
        if !(1..=MAX_CHUNK_BYTES).contains(&chunk_bytes) {
            return Err(InvalidChecksum::ChunkBytes(chunk_bytes));
        }
        Ok(Self { algorithm, chunk_bytes })
    }

    pub fn algorithm(self) -> Algorithm {
        self.algorithm
    }

    pub fn chunk_bytes(self) -> usize {
        self.chunk_bytes as usize
    }

    /// The start of the chunk that holds `offset`.
    pub fn chunk_start(self, offset: u64) -> u64 {
        offset - offset % u64::from(self.chunk_bytes)
    }

    /// The bytes of checksums that cover `data_bytes` of data.
    pub fn sums_bytes(self, data_bytes: u64) -> u64 {
        match self.algorithm {
            Algorithm::None => 0,
            _ => data_bytes.div_ceil(self.chunk_bytes.into()) * SUM_BYTES as u64,
        }
    }

    /// The checksum of one chunk.
    pub fn crc(self, chunk: &[u8]) -> u32 {
        match self.algorithm {
            Algorithm::None => 0,
            Algorithm::Crc32 => crc32fast::hash(chunk),
            // Measured faster on 512 bytes than interleaving chunks on the CRC32 instruction.
            Algorithm::Crc32c => crc_fast::crc32_iscsi(chunk),
        }
    }

    /// Fills `sums`, which must be [`Self::sums_bytes`] long, with the checksums of `data`.
    pub fn compute(self, data: &[u8], sums: &mut [u8]) {
        assert_eq!(sums.len() as u64, self.sums_bytes(data.len() as u64));
        for (chunk, sum) in data.chunks(self.chunk_bytes()).zip(sums.as_chunks_mut().0) {
            *sum = self.crc(chunk).to_be_bytes();
        }
    }

    pub fn verify(self, data: &[u8], sums: &[u8]) -> Result<(), VerifyError> {
        let expected = self.sums_bytes(data.len() as u64) as usize;
        if sums.len() != expected {
            return Err(VerifyError::SumsLength { data: data.len(), expected, found: sums.len() });
        }
        let mut chunks = data.chunks(self.chunk_bytes()).zip(sums.as_chunks().0);
        match chunks.position(|(chunk, sum)| self.crc(chunk) != u32::from_be_bytes(*sum)) {
            Some(index) => Err(VerifyError::Mismatch { offset: index * self.chunk_bytes() }),
            None => Ok(()),
        }
    }

    /// Joins checksums without their data, where the second one covers `second_bytes`.
    pub fn joiner(self, second_bytes: u64) -> Joiner {
        let polynomial = match self.algorithm {
            Algorithm::None => 0,
            Algorithm::Crc32 => 0xEDB8_8320,
            Algorithm::Crc32c => 0x82F6_3B78,
        };
        // Square and multiply, up to x^(8 * second_bytes). The top bit stands for x^0.
        let (mut shift, mut power) = (1 << 31, 1 << 23);
        for bit in 0..u64::BITS - second_bytes.leading_zeros() {
            if second_bytes >> bit & 1 == 1 {
                shift = multiply(shift, power, polynomial);
            }
            power = multiply(power, power, polynomial);
        }
        Joiner { polynomial, shift }
    }
}

/// See [`Checksum::joiner`].
#[derive(Clone, Copy)]
pub struct Joiner {
    polynomial: u32,
    shift: u32,
}

impl Joiner {
    /// The checksum of the first one's data followed by the second one's.
    pub fn join(self, first: u32, second: u32) -> u32 {
        multiply(first, self.shift, self.polynomial) ^ second
    }
}

/// The product of two bit-reflected polynomials, modulo a third.
fn multiply(left: u32, mut right: u32, polynomial: u32) -> u32 {
    let mut product = 0;
    for bit in (0..32).rev() {
        product ^= right & (left >> bit & 1).wrapping_neg();
        right = (right >> 1) ^ (polynomial & (right & 1).wrapping_neg());
    }
    product
}

impl TryFrom<&ChecksumProto> for Checksum {
    type Error = InvalidChecksum;

    fn try_from(proto: &ChecksumProto) -> Result<Self, InvalidChecksum> {
        Self::new(proto.r#type, proto.bytes_per_checksum)
    }
}

impl From<Checksum> for ChecksumProto {
    fn from(checksum: Checksum) -> Self {
        Self { r#type: checksum.algorithm as i32, bytes_per_checksum: checksum.chunk_bytes }
    }
}

const _: () = assert!(Algorithm::Crc32c as i32 == ChecksumTypeProto::ChecksumCrc32c as i32);

#[cfg(test)]
mod tests {
    use super::*;

    fn data(length: usize) -> Vec<u8> {
        (0..length).map(|index| (index * 31 + index / 251) as u8).collect()
    }

    #[test]
    fn matches_the_published_check_values() {
        assert_eq!(Checksum::new(1, 512).unwrap().crc(b"123456789"), 0xCBF4_3926);
        assert_eq!(Checksum::DEFAULT.crc(b"123456789"), 0xE306_9283);
    }

    #[test]
    fn names_the_damaged_chunk_at_any_chunk_size() {
        for (algorithm, chunk_bytes) in [(1, 512), (2, 512), (2, 1), (2, 100), (2, 520)] {
            let checksum = Checksum::new(algorithm, chunk_bytes).unwrap();
            let mut data = data(10_001);
            let mut sums = vec![0; checksum.sums_bytes(10_001) as usize];
            checksum.compute(&data, &mut sums);
            for (chunk, sum) in data.chunks(chunk_bytes as usize).zip(sums.chunks(SUM_BYTES)) {
                assert_eq!(checksum.crc(chunk).to_be_bytes(), sum);
            }
            assert_eq!(checksum.verify(&data, &sums), Ok(()));
            for damaged in [10_000, 5_000, 0] {
                data[damaged] ^= 1;
                let offset = checksum.chunk_start(damaged as u64) as usize;
                assert_eq!(checksum.verify(&data, &sums), Err(VerifyError::Mismatch { offset }));
            }
        }
    }

    #[test]
    fn missing_checksums_do_not_pass() {
        let error = VerifyError::SumsLength { data: 513, expected: 8, found: 0 };
        assert_eq!(Checksum::DEFAULT.verify(&data(513), &[]), Err(error));
        assert_eq!(Checksum::new(0, 512).unwrap().verify(&data(513), &[]), Ok(()));
    }

    #[test]
    fn joined_checksums_equal_the_checksum_of_the_whole() {
        let data = data(3000);
        for algorithm in [0, 1, 2] {
            let checksum = Checksum::new(algorithm, 512).unwrap();
            for cut in [0, 1, 512, 2999, 3000] {
                let (first, second) = data.split_at(cut);
                let joiner = checksum.joiner(second.len() as u64);
                assert_eq!(joiner.join(checksum.crc(first), checksum.crc(second)), checksum.crc(&data));
            }
        }
    }

    #[test]
    fn refuses_unknown_types_and_impossible_chunks() {
        assert_eq!(Checksum::new(3, 512), Err(InvalidChecksum::Algorithm(3)));
        assert_eq!(Checksum::new(2, 0), Err(InvalidChecksum::ChunkBytes(0)));
    }
}
