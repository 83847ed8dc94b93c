//! The framing of data transfer: requests, replies, packets and acks. Does no I/O.
//!
//! Every `parse` takes the bytes received so far and returns `None` until a whole frame is there, so a
//! declared length allocates nothing, and one past its limit is refused as soon as it is seen.

use std::ops::Range;

use bytes::BufMut;
use prost::Message;

use crate::checksum::Checksum;
use crate::fields::{Fields, Malformed};
use crate::hadoop::{
    OpBlockChecksumProto, OpReadBlockProto, OpTransferBlockProto, OpWriteBlockProto, PacketHeaderProto,
    PipelineAckProto, Status,
};

pub const VERSION: u16 = 28;
/// The largest request, reply or ack.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// The most fields in one. An empty DataNode takes two bytes on the wire, and hundreds once it is decoded.
pub const MAX_MESSAGE_FIELDS: usize = 4096;
/// The most checksums and data in one packet.
pub const MAX_PACKET_BYTES: usize = 16 << 20;
/// The largest packet header.
pub const MAX_HEADER_BYTES: usize = 1024;
/// The sequence number of an empty packet that keeps an idle pipeline open.
pub const HEARTBEAT_SEQNO: i64 = -1;
/// The sequence number of an ack that reports a failure and answers no packet.
pub const UNKNOWN_SEQNO: i64 = -2;

/// A packet opens with its payload length (which counts itself) and its header length.
const LENGTHS_BYTES: usize = 6;
const PAYLOAD_LENGTH_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("data transfer version {0} is not {VERSION}")]
    Version(u16),
    #[error("a {what} of {length} bytes is over the limit of {limit}")]
    TooLong { what: &'static str, length: u64, limit: usize },
    #[error("a packet's lengths and offset contradict each other")]
    Lengths,
    #[error("a message is malformed: {0}")]
    Malformed(#[from] prost::DecodeError),
    #[error(transparent)]
    NotProtobuf(#[from] Malformed),
    #[error("a message has more than {MAX_MESSAGE_FIELDS} fields")]
    TooManyFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    WriteBlock = 80,
    ReadBlock = 81,
    BlockChecksum = 85,
    TransferBlock = 86,
}

impl Op {
    pub fn from_code(code: u8) -> Option<Self> {
        let known = [Self::WriteBlock, Self::ReadBlock, Self::BlockChecksum, Self::TransferBlock];
        known.into_iter().find(|op| *op as u8 == code)
    }
}

/// The version, the op and its delimited message.
pub fn encode_request(op: Op, message: &impl Message) -> Vec<u8> {
    [&VERSION.to_be_bytes()[..], &[op as u8], &message.encode_length_delimited_to_vec()].concat()
}

/// A request's op code, and the bytes before its delimited message.
pub fn parse_op(received: &[u8]) -> Result<Option<(u8, usize)>, FrameError> {
    let Some(&[high, low, code]) = received.first_chunk() else { return Ok(None) };
    match u16::from_be_bytes([high, low]) {
        VERSION => Ok(Some((code, 3))),
        other => Err(FrameError::Version(other)),
    }
}

/// What a DataNode is asked.
#[derive(Clone, PartialEq)]
pub enum Request {
    Write(OpWriteBlockProto),
    Read(OpReadBlockProto),
    Checksum(OpBlockChecksumProto),
    Transfer(OpTransferBlockProto),
    /// With its op code. Its message is left unread.
    Unsupported(u8),
}

impl Request {
    /// The request at the start of `received`, and the bytes that it takes.
    pub fn parse(received: &[u8]) -> Result<Option<(Self, usize)>, FrameError> {
        let Some((code, start)) = parse_op(received)? else { return Ok(None) };
        let rest = &received[start..];
        let parsed = match Op::from_code(code) {
            Some(Op::WriteBlock) => parse_delimited(rest)?.map(|(it, bytes)| (Self::Write(it), bytes)),
            Some(Op::ReadBlock) => parse_delimited(rest)?.map(|(it, bytes)| (Self::Read(it), bytes)),
            Some(Op::BlockChecksum) => parse_delimited(rest)?.map(|(it, bytes)| (Self::Checksum(it), bytes)),
            Some(Op::TransferBlock) => parse_delimited(rest)?.map(|(it, bytes)| (Self::Transfer(it), bytes)),
            None => Some((Self::Unsupported(code), 0)),
        };
        Ok(parsed.map(|(request, bytes)| (request, start + bytes)))
    }
}

/// A delimited message, and the bytes that it takes.
pub fn parse_delimited<M: Message + Default>(received: &[u8]) -> Result<Option<(M, usize)>, FrameError> {
    const MAX_VARINT_BYTES: usize = 10;
    if received.len() < MAX_VARINT_BYTES && received.iter().all(|byte| byte & 0x80 != 0) {
        return Ok(None);
    }
    let mut rest = received;
    let length = within("message", prost::encoding::decode_varint(&mut rest)?, MAX_MESSAGE_BYTES)?;
    let Some(message) = rest.get(..length) else { return Ok(None) };
    if length > 2 * MAX_MESSAGE_FIELDS {
        check_field_count(Fields(message))?;
    }
    Ok(Some((M::decode(message)?, received.len() - rest.len() + length)))
}

fn check_field_count(mut fields: Fields<'_>) -> Result<(), FrameError> {
    for _ in 0..=MAX_MESSAGE_FIELDS {
        if fields.read()?.is_none() {
            return Ok(());
        }
    }
    Err(FrameError::TooManyFields)
}

fn within(what: &'static str, length: u64, limit: usize) -> Result<usize, FrameError> {
    if length > limit as u64 { Err(FrameError::TooLong { what, length, limit }) } else { Ok(length as usize) }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PacketHeader {
    /// Where the data starts in the block.
    pub offset: u64,
    pub seqno: i64,
    /// Ends the block, or the range that was read.
    pub last: bool,
    /// Asks that everything up to here is on disk before the ack.
    pub sync: bool,
}

impl PacketHeader {
    /// Writes what goes before a packet's checksums and data.
    pub fn encode(self, sums_bytes: usize, data_bytes: usize, out: &mut impl BufMut) {
        assert!(sums_bytes + data_bytes <= MAX_PACKET_BYTES);
        let proto = PacketHeaderProto {
            offset_in_block: self.offset as i64,
            seqno: self.seqno,
            last_packet_in_block: self.last,
            data_len: data_bytes as i32,
            sync_block: self.sync.then_some(true),
        };
        out.put_u32((PAYLOAD_LENGTH_BYTES + sums_bytes + data_bytes) as u32);
        out.put_u16(proto.encoded_len() as u16);
        proto.encode(out).expect("the buffer grows");
    }

    /// Appends the header and the checksums of `data`: the whole packet but the data itself.
    pub fn encode_with_sums(self, checksum: Checksum, data: &[u8], out: &mut Vec<u8>) {
        let sums_bytes = checksum.sums_bytes(data.len() as u64) as usize;
        self.encode(sums_bytes, data.len(), out);
        let start = out.len();
        out.resize(start + sums_bytes, 0);
        checksum.compute(data, &mut out[start..]);
    }
}

/// A whole packet, as ranges of the bytes that it was parsed from. It ends at `data.end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub header: PacketHeader,
    pub sums: Range<usize>,
    pub data: Range<usize>,
}

impl Packet {
    /// The packet at the start of `received`, and the bytes that it takes.
    pub fn parse(received: &[u8]) -> Result<Option<(Self, usize)>, FrameError> {
        let Some(&[a, b, c, d, e, f]) = received.first_chunk() else { return Ok(None) };
        let payload = u32::from_be_bytes([a, b, c, d]).checked_sub(PAYLOAD_LENGTH_BYTES as u32);
        let payload = within("packet", payload.ok_or(FrameError::Lengths)?.into(), MAX_PACKET_BYTES)?;
        let header = within("packet header", u16::from_be_bytes([e, f]).into(), MAX_HEADER_BYTES)?;
        let sums_start = LENGTHS_BYTES + header;
        let end = sums_start + payload;
        if received.len() < end {
            return Ok(None);
        }
        let proto = PacketHeaderProto::decode(&received[LENGTHS_BYTES..sums_start])?;
        let data_bytes = usize::try_from(proto.data_len).ok().filter(|bytes| *bytes <= payload);
        let data_start = end - data_bytes.ok_or(FrameError::Lengths)?;
        let header = PacketHeader {
            offset: proto.offset_in_block.try_into().map_err(|_| FrameError::Lengths)?,
            seqno: proto.seqno,
            last: proto.last_packet_in_block,
            sync: proto.sync_block(),
        };
        Ok(Some((Self { header, sums: sums_start..data_start, data: data_start..end }, end)))
    }
}

/// The answer to one packet, with a status for each DataNode from the one that sends it downwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ack {
    pub seqno: i64,
    pub statuses: Vec<Status>,
}

impl Ack {
    /// The position in the pipeline of the first DataNode that failed, and its status.
    pub fn first_failure(&self) -> Option<(usize, Status)> {
        self.statuses.iter().copied().enumerate().find(|(_, status)| *status != Status::Success)
    }

    pub fn encode(&self, out: &mut impl BufMut) {
        let proto = PipelineAckProto {
            seqno: self.seqno,
            reply: self.statuses.iter().map(|status| *status as i32).collect(),
            flag: self.statuses.iter().map(|status| *status as u32).collect(),
        };
        proto.encode_length_delimited(out).expect("the buffer grows");
    }

    /// The ack at the start of `received`, and the bytes that it takes. An unknown status is an error.
    pub fn parse(received: &[u8]) -> Result<Option<(Self, usize)>, FrameError> {
        let Some((proto, length)) = parse_delimited::<PipelineAckProto>(received)? else { return Ok(None) };
        let status = |code: i32| Status::try_from(code).unwrap_or(Status::Error);
        let statuses = if proto.flag.is_empty() {
            proto.reply.into_iter().map(status).collect()
        } else {
            proto.flag.into_iter().map(|flag| status((flag & 0xF) as i32)).collect()
        };
        Ok(Some((Self { seqno: proto.seqno, statuses }, length)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_is_parsed_only_once_it_is_whole() {
        let header = PacketHeader { offset: 1024, seqno: 7, last: false, sync: true };
        let mut bytes = Vec::new();
        header.encode_with_sums(Checksum::DEFAULT, &[9; 600], &mut bytes);
        bytes.extend([9; 600]);
        for cut in 0..bytes.len() {
            assert_eq!(Packet::parse(&bytes[..cut]), Ok(None));
        }
        let (packet, length) = Packet::parse(&bytes).unwrap().unwrap();
        assert_eq!((packet.header, length), (header, bytes.len()));
        assert_eq!(Checksum::DEFAULT.verify(&bytes[packet.data], &bytes[packet.sums]), Ok(()));
    }

    #[test]
    fn oversized_frames_are_refused_before_their_bytes_arrive() {
        let packet = Packet::parse(&[0x7F, 0, 0, 4, 0, 25]);
        assert!(matches!(packet, Err(FrameError::TooLong { what: "packet", length: 0x7F00_0000, .. })));
        let message = Ack::parse(&[0xFF, 0xFF, 0xFF, 0x7F]);
        assert!(matches!(message, Err(FrameError::TooLong { what: "message", .. })));
        assert!(matches!(Ack::parse(&[0xFF; 10]), Err(FrameError::Malformed(_))));
        assert_eq!(parse_op(b"GET"), Err(FrameError::Version(0x4745)));
    }

    #[test]
    fn a_request_of_countless_empty_targets_is_not_decoded() {
        let with_targets = |count: usize| {
            let mut bytes = vec![0, VERSION as u8, Op::WriteBlock as u8];
            prost::encode_length_delimiter(2 * count, &mut bytes).unwrap();
            bytes.extend([2 << 3 | 2, 0].repeat(count));
            Request::parse(&bytes).map(|parsed| parsed.is_some())
        };
        assert_eq!(with_targets(MAX_MESSAGE_FIELDS), Ok(true));
        assert_eq!(with_targets(MAX_MESSAGE_FIELDS + 1), Err(FrameError::TooManyFields));
    }

    #[test]
    fn a_packet_cannot_claim_more_data_than_it_carries() {
        let mut bytes = Vec::new();
        PacketHeader::default().encode(0, 10, &mut bytes);
        bytes[3] = 4;
        assert_eq!(Packet::parse(&bytes), Err(FrameError::Lengths));
    }

    #[test]
    fn an_ack_names_the_failed_node() {
        let ack = Ack { seqno: UNKNOWN_SEQNO, statuses: vec![Status::Success, Status::ErrorChecksum] };
        let mut bytes = Vec::new();
        ack.encode(&mut bytes);
        assert_eq!(Ack::parse(&bytes), Ok(Some((ack.clone(), bytes.len()))));
        assert_eq!(ack.first_failure(), Some((1, Status::ErrorChecksum)));
    }
}
