//! Moves one write's packets down the pipeline and its acks back up, on one thread.
//!
//! Whatever packets have arrived are handled together: forwarded with one send, then verified, stored and, if
//! any asks for it, synced once. A packet is acknowledged when it is stored here and acknowledged below.

use std::{collections::VecDeque, io, time::Instant};

use rustix::{event::PollFlags, io::Errno, net::SendFlags};
use staddle_proto::{
    checksum::{Algorithm, Checksum},
    hadoop::Status,
    packet::{Ack, HEARTBEAT_SEQNO, Packet, UNKNOWN_SEQNO},
};

use super::{Connection, TransferError, connection::wait, downstream::Downstream, error::ForBlock};
use crate::{
    files::Piece,
    replica::admission::WriteRequest,
    store::{Durability, Writer},
};

/// With this many packets waiting for acks from below, no more are read.
const MAX_UNACKED_PACKETS: usize = 4096;

/// Receives packets until the last one is acknowledged, and then hands `downstream` back.
pub fn run(
    request: &WriteRequest,
    writer: Writer,
    upstream: &mut Connection,
    downstream: Option<Downstream>,
) -> Result<Option<Downstream>, TransferError> {
    let now = Instant::now();
    let mut acks =
        Acks { writer, downstream, unacked: VecDeque::new(), answered: now, asked: now, blame: None };
    let Err(error) = stream(request, upstream, &mut acks) else { return Ok(acks.downstream) };
    let statuses = match &error {
        TransferError::Socket(_) | TransferError::Frame(_) => return Err(error),
        TransferError::Downstream { .. } => acks.blame.take().unwrap_or(vec![Status::Success, Status::Error]),
        own => vec![own.status()],
    };
    drop(acks);
    let mut bytes = Vec::new();
    Ack { seqno: UNKNOWN_SEQNO, statuses }.encode(&mut bytes);
    upstream.part_with(&bytes);
    Err(error)
}

fn stream(request: &WriteRequest, upstream: &mut Connection, acks: &mut Acks) -> Result<(), TransferError> {
    loop {
        let packets = whole_packets(upstream.inbox.received())?;
        let Some(newest) = packets.last() else {
            acks.relay_until_readable(upstream)?;
            upstream.fill()?;
            continue;
        };
        let (bytes, is_last) = (&upstream.inbox.received()[..newest.data.end], newest.header.last);
        acks.forward(bytes, upstream)?;
        store(request, &mut acks.writer, &packets, bytes)?;
        acks.unacked.extend(packets.iter().map(|packet| (packet.header.seqno, end_of(packet))));
        upstream.inbox.consume(bytes.len());
        acks.relay(upstream)?;
        if is_last {
            return acks.relay_down_to(0, upstream);
        }
    }
}

/// The packets at the start of `received`, up to the block's last, with ranges counted from that start.
fn whole_packets(received: &[u8]) -> Result<Vec<Packet>, TransferError> {
    let (mut packets, mut start) = (Vec::new(), 0);
    while let Some((Packet { header, sums, data }, bytes)) = Packet::parse(&received[start..])? {
        let (sums, data) = (start + sums.start..start + sums.end, start + data.start..start + data.end);
        packets.push(Packet { header, sums, data });
        start += bytes;
        if header.last {
            break;
        }
    }
    Ok(packets)
}

/// The length of the block once this packet is stored.
fn end_of(packet: &Packet) -> u64 {
    if packet.header.seqno == HEARTBEAT_SEQNO { 0 } else { packet.header.offset + packet.data.len() as u64 }
}

fn store(
    request: &WriteRequest,
    writer: &mut Writer,
    packets: &[Packet],
    bytes: &[u8],
) -> Result<(), TransferError> {
    let (id, unchecked) = (request.block.id, Checksum::new(Algorithm::None as i32, 1)?);
    let mut pieces = Vec::with_capacity(packets.len());
    let mut durability = Durability::Written;
    for packet in packets {
        let (offset, data, sums) =
            (packet.header.offset, &bytes[packet.data.clone()], &bytes[packet.sums.clone()]);
        // Java sends none for a LAZY_PERSIST file with one replica. The replica's writer then computes them.
        let checksum = if sums.is_empty() { unchecked } else { request.checksum };
        checksum.verify(data, sums).map_err(|cause| TransferError::Packet { id, offset, cause })?;
        if packet.header.seqno != HEARTBEAT_SEQNO {
            pieces.push(Piece { offset, data, sums, checksum });
        }
        if packet.header.last {
            durability = Durability::Closed(end_of(packet));
        } else if packet.header.sync {
            durability = Durability::Synced;
        }
    }
    writer.append(&pieces, durability).for_block(id)
}

struct Acks<'a> {
    writer: Writer<'a>,
    downstream: Option<Downstream>,
    /// The sequence number and the end of each packet that is stored but not acknowledged.
    unacked: VecDeque<(i64, u64)>,
    /// When the pipeline below last answered.
    answered: Instant,
    /// When it last began to owe an answer.
    asked: Instant,
    /// The statuses to send up, if a DataNode below has named the fault.
    blame: Option<Vec<Status>>,
}

impl Acks<'_> {
    /// Sends packets down, relaying the acks that arrive while the next DataNode is not reading.
    fn forward(&mut self, bytes: &[u8], upstream: &Connection) -> Result<(), TransferError> {
        let Some(downstream) = &self.downstream else { return Ok(()) };
        if self.unacked.is_empty() {
            self.asked = Instant::now();
        }
        downstream.connection.outlet.clone().send_with(bytes, |piece| self.push(piece, upstream))
    }

    fn push(&mut self, mut bytes: &[u8], upstream: &Connection) -> Result<(), TransferError> {
        while let Some(downstream) = self.downstream.as_ref().filter(|_| !bytes.is_empty()) {
            let next = &downstream.connection;
            match rustix::net::send(next.socket(), bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => _ = self.wait_for(Event::DownstreamWritable, upstream)?,
                Err(error) => return Err(downstream.blame(0, error)),
            }
        }
        Ok(())
    }

    fn relay_until_readable(&mut self, upstream: &Connection) -> Result<(), TransferError> {
        self.relay_down_to(MAX_UNACKED_PACKETS, upstream)?;
        while !self.unacked.is_empty() && !self.wait_for(Event::UpstreamReadable, upstream)? {}
        Ok(())
    }

    fn relay_down_to(&mut self, packets: usize, upstream: &Connection) -> Result<(), TransferError> {
        while self.unacked.len() > packets {
            self.wait_for(Event::None, upstream)?;
        }
        Ok(())
    }

    /// Waits for acks, which it relays, or for `event`. Returns whether that happened.
    fn wait_for(&mut self, event: Event, upstream: &Connection) -> Result<bool, TransferError> {
        let Some(downstream) = &mut self.downstream else { return Ok(true) };
        let (next, deadline) = (&downstream.connection, downstream.deadline(self.answered, self.asked));
        // An ack that comes before its packet is stored here has to wait in the socket.
        let answers = (next, if self.unacked.is_empty() { PollFlags::empty() } else { PollFlags::IN });
        let other = match event {
            Event::UpstreamReadable => (upstream, PollFlags::IN),
            Event::DownstreamWritable => (next, PollFlags::OUT),
            Event::None => answers,
        };
        let [answered, happened] = wait([answers, other], deadline)?;
        if answered {
            downstream.connection.fill().map_err(|error| downstream.blame(0, error))?;
            self.relay(upstream)?;
        } else if Instant::now() >= deadline {
            return Err(downstream.blame(0, io::Error::from(io::ErrorKind::TimedOut)));
        }
        Ok(happened)
    }

    /// Acknowledges every stored packet that the pipeline below has acknowledged.
    fn relay(&mut self, upstream: &Connection) -> Result<(), TransferError> {
        let (mut bytes, mut visible) = (Vec::new(), 0);
        let relayed = loop {
            match self.next_ack() {
                Ok(Some((ack, end))) => {
                    ack.encode(&mut bytes);
                    visible = end.max(visible);
                }
                done => break done.map(drop),
            }
        };
        if !bytes.is_empty() {
            self.answered = Instant::now();
            self.writer.acknowledge(visible);
            upstream.send(&bytes)?;
        }
        relayed
    }

    fn next_ack(&mut self) -> Result<Option<(Ack, u64)>, TransferError> {
        let Some(&(seqno, end)) = self.unacked.front() else { return Ok(None) };
        let mut statuses = vec![Status::Success];
        if let Some(downstream) = &mut self.downstream {
            let below =
                downstream.connection.inbox.take(Ack::parse).map_err(|error| downstream.blame(0, error))?;
            let Some(below) = below else { return Ok(None) };
            statuses.extend(&below.statuses);
            downstream.check(&below).inspect_err(|_| self.blame = Some(statuses.clone()))?;
            if below.seqno != seqno || below.statuses.len() != downstream.links.len() {
                return Err(downstream.blame(0, format_args!("packet {seqno} was answered with {below:?}")));
            }
        }
        self.unacked.pop_front();
        Ok(Some((Ack { seqno, statuses }, end)))
    }
}

#[derive(Clone, Copy)]
enum Event {
    None,
    UpstreamReadable,
    DownstreamWritable,
}
