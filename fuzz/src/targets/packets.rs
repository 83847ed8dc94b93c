//! What arrives on a connection for data transfer. The first byte says what it is taken for.

use prost::Message;
use staddle_proto::{
    checksum::Checksum,
    hadoop::{
        BlockOpResponseProto, ChecksumProto, OpBlockChecksumProto, OpReadBlockProto, OpTransferBlockProto,
        OpWriteBlockProto, Status,
    },
    packet::{self, Ack, FrameError, Op, Packet, PacketHeader},
};

use crate::inputs::{choose, chosen};

pub fn run(input: &[u8]) -> bool {
    let (read, input) = choose(&[read_request as fn(&[u8]) -> Option<()>, read_answers], input);
    read(input).is_some()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let requested_checksum =
        ChecksumProto { r#type: Checksum::DEFAULT.algorithm() as i32, bytes_per_checksum: 512 };
    let targets = vec![Default::default()];
    let mut write = packet::encode_request(
        Op::WriteBlock,
        &OpWriteBlockProto { requested_checksum, targets, ..Default::default() },
    );
    for (seqno, data) in [(0, &[7; 600][..]), (1, &[])] {
        let header = PacketHeader { offset: 600 * seqno as u64, seqno, last: data.is_empty(), sync: true };
        header.encode_with_sums(Checksum::DEFAULT, data, &mut write);
        write.extend(data);
    }
    let mut answers = BlockOpResponseProto::default().encode_length_delimited_to_vec();
    Ack { seqno: 1, statuses: vec![Status::Success, Status::ErrorChecksum] }.encode(&mut answers);
    let requests = [
        write,
        packet::encode_request(Op::ReadBlock, &OpReadBlockProto::default()),
        packet::encode_request(Op::BlockChecksum, &OpBlockChecksumProto::default()),
        packet::encode_request(Op::TransferBlock, &OpTransferBlockProto::default()),
    ];
    requests.iter().map(|request| chosen(0, request)).chain([chosen(1, &answers)]).collect()
}

type Parse<T> = fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>;

/// Also holds the parser to its promise that a frame is not there until all of it is.
fn take<T>(input: &mut &[u8], parse: Parse<T>) -> Option<T> {
    let (parsed, length) = parse(input).ok()??;
    assert!(matches!(parse(&input[..length - 1]), Ok(None)));
    *input = &input[length..];
    Some(parsed)
}

fn take_message<M: Message + Default>(input: &mut &[u8]) -> Option<M> {
    take(input, packet::parse_delimited)
}

fn read_request(mut input: &[u8]) -> Option<()> {
    let input = &mut input;
    let write: OpWriteBlockProto = match Op::from_code(take(input, packet::parse_op)?)? {
        Op::WriteBlock => take_message(input)?,
        Op::ReadBlock => return take_message::<OpReadBlockProto>(input).map(drop),
        Op::BlockChecksum => return take_message::<OpBlockChecksumProto>(input).map(drop),
        Op::TransferBlock => return take_message::<OpTransferBlockProto>(input).map(drop),
    };
    let ChecksumProto { r#type, bytes_per_checksum } = write.requested_checksum;
    let checksum = Checksum::new(r#type, bytes_per_checksum).ok()?;
    while !input.is_empty() {
        let bytes = *input;
        let packet = take(input, Packet::parse)?;
        checksum.verify(&bytes[packet.data], &bytes[packet.sums]).ok()?;
    }
    Some(())
}

fn read_answers(mut input: &[u8]) -> Option<()> {
    take_message::<BlockOpResponseProto>(&mut input)?;
    while !input.is_empty() {
        take(&mut input, Ack::parse)?.first_failure();
    }
    Some(())
}
