//! A data transfer client that sends exactly what a test tells it to.

use std::io;

use staddle_proto::{
    checksum::Checksum,
    hadoop::{
        BaseHeaderProto, BlockOpResponseProto, ClientOperationHeaderProto, ClientReadStatusProto,
        DatanodeIdProto, DatanodeInfoProto, ExtendedBlockProto, OpReadBlockProto, OpWriteBlockProto, Status,
        op_write_block_proto::BlockConstructionStage as Stage,
    },
    packet::{Ack, FrameError, Op, Packet, PacketHeader, encode_request, parse_delimited},
    peer::DataNodeAddress,
};
use staddle_security::transfer::{ClientHandshake, HandshakeError, Layer};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::harness::{DataNode, PATIENCE, POOL, token};

/// The bytes of every test block.
pub fn contents(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 7 + index / 509) as u8).collect()
}

pub fn named(id: u64, stamp: u64, length: u64) -> ExtendedBlockProto {
    ExtendedBlockProto {
        pool_id: POOL.into(),
        block_id: id,
        generation_stamp: stamp,
        num_bytes: Some(length),
    }
}

pub fn header(id: u64, stamp: u64) -> ClientOperationHeaderProto {
    let base_header = BaseHeaderProto { block: named(id, stamp, 0), token: Some(token(id)) };
    ClientOperationHeaderProto { base_header, client_name: "test".into() }
}

pub fn target(address: &DataNodeAddress) -> DatanodeInfoProto {
    let id = DatanodeIdProto {
        ip_addr: address.ip.clone(),
        xfer_port: address.transfer_port,
        ..Default::default()
    };
    DatanodeInfoProto { id, ..Default::default() }
}

pub fn create(id: u64, stamp: u64) -> OpWriteBlockProto {
    let (stage, requested_checksum) = (Stage::PipelineSetupCreate.into(), Checksum::DEFAULT.into());
    OpWriteBlockProto { header: header(id, stamp), stage, requested_checksum, ..Default::default() }
}

/// Goes on with block `id` from `stamps[0]` to `stamps[1]`, having had `sent[0]` of `sent[1]` bytes acknowledged.
pub fn resume(stage: Stage, id: u64, stamps: [u64; 2], sent: [u64; 2]) -> OpWriteBlockProto {
    let (latest_generation_stamp, [min_bytes_rcvd, max_bytes_rcvd]) = (stamps[1], sent);
    OpWriteBlockProto {
        stage: stage.into(),
        latest_generation_stamp,
        min_bytes_rcvd,
        max_bytes_rcvd,
        ..create(id, stamps[0])
    }
}

pub struct Client {
    socket: TcpStream,
    received: Vec<u8>,
    /// With AES, which has no frames.
    layer: Option<Layer>,
    checksum: Checksum,
    seqno: i64,
    nodes: usize,
}

impl Client {
    pub async fn connect(address: &DataNodeAddress) -> Self {
        Self::on(TcpStream::connect((&*address.ip, address.transfer_port as u16)).await.unwrap())
    }

    pub fn on(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        Self { socket, received: Vec::new(), layer: None, checksum: Checksum::DEFAULT, seqno: 0, nodes: 1 }
    }

    pub async fn shake_hands(mut self, handshake: ClientHandshake) -> Result<Self, HandshakeError> {
        self.send(&handshake.opening()).await;
        let (response, proof) = handshake.respond(&self.receive(parse_delimited).await.unwrap())?;
        self.send(&response).await;
        self.layer = proof.verify(&self.receive(parse_delimited).await.unwrap())?;
        Ok(self)
    }

    /// Starts a write that goes on to `targets`.
    pub async fn open(
        &mut self,
        targets: &[&DataNodeAddress],
        mut request: OpWriteBlockProto,
    ) -> BlockOpResponseProto {
        self.checksum = Checksum::try_from(&request.requested_checksum).unwrap_or(Checksum::DEFAULT);
        (self.nodes, self.seqno) = (targets.len() + 1, 0);
        request.targets = targets.iter().copied().map(target).collect();
        self.request(Op::WriteBlock, &request).await
    }

    pub async fn try_write(
        pipeline: &[&DataNodeAddress],
        request: OpWriteBlockProto,
    ) -> (Self, BlockOpResponseProto) {
        let mut client = Self::connect(pipeline[0]).await;
        let response = client.open(&pipeline[1..], request).await;
        (client, response)
    }

    pub async fn write(pipeline: &[&DataNode], request: OpWriteBlockProto) -> Self {
        let addresses: Vec<_> = pipeline.iter().map(|node| &node.address).collect();
        let (client, response) = Self::try_write(&addresses, request).await;
        assert_eq!(response, BlockOpResponseProto::default());
        client
    }

    /// Writes and closes a block with stamp 1.
    pub async fn put(pipeline: &[&DataNode], id: u64, data: &[u8]) {
        let mut client = Self::write(pipeline, create(id, 1)).await;
        client.flush(0, data).await;
        client.close(data.len()).await;
    }

    pub async fn send(&mut self, bytes: &[u8]) {
        self.try_send(bytes).await.unwrap();
    }

    pub async fn try_send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(layer) = &mut self.layer else { return self.socket.write_all(bytes).await };
        let mut sealed = Vec::new();
        layer.sealer.seal(bytes, &mut sealed)?;
        self.socket.write_all(&sealed).await
    }

    /// The next frame, or `None` if the DataNode closes the connection.
    pub async fn receive<T>(
        &mut self,
        parse: impl Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>,
    ) -> Option<T> {
        loop {
            if let Some((frame, bytes)) = parse(&self.received).unwrap() {
                self.received.drain(..bytes);
                return Some(frame);
            }
            let end = self.received.len();
            self.received.reserve(1 << 16);
            timeout(PATIENCE, self.socket.read_buf(&mut self.received))
                .await
                .unwrap()
                .ok()
                .filter(|read| *read > 0)?;
            if let Some(layer) = &mut self.layer {
                assert_eq!(layer.opener.open(&mut self.received[end..]).unwrap().pending_bytes, 0);
            }
        }
    }

    pub async fn request(&mut self, op: Op, message: &impl prost::Message) -> BlockOpResponseProto {
        self.send(&encode_request(op, message)).await;
        self.receive(parse_delimited).await.unwrap()
    }

    /// The bytes of the next packet.
    pub fn packet(&mut self, offset: usize, data: &[u8], header: PacketHeader) -> Vec<u8> {
        let mut bytes = Vec::new();
        PacketHeader { offset: offset as u64, seqno: self.seqno, ..header }.encode_with_sums(
            self.checksum,
            data,
            &mut bytes,
        );
        self.seqno += 1;
        [&bytes, data].concat()
    }

    pub async fn ack(&mut self) -> Ack {
        self.receive(Ack::parse).await.unwrap()
    }

    /// Sends one packet and returns its ack.
    pub async fn exchange(&mut self, offset: usize, data: &[u8], header: PacketHeader) -> Ack {
        let packet = self.packet(offset, data, header);
        self.send(&packet).await;
        self.ack().await
    }

    async fn succeed(&mut self, offset: usize, data: &[u8], header: PacketHeader) {
        let success = Ack { seqno: self.seqno, statuses: vec![Status::Success; self.nodes] };
        assert_eq!(self.exchange(offset, data, header).await, success);
    }

    pub async fn flush(&mut self, offset: usize, data: &[u8]) {
        self.succeed(offset, data, PacketHeader::default()).await;
    }

    pub async fn sync(&mut self, offset: usize, data: &[u8]) {
        self.succeed(offset, data, PacketHeader { sync: true, ..Default::default() }).await;
    }

    pub async fn close(&mut self, length: usize) {
        self.succeed(length, &[], PacketHeader { last: true, ..Default::default() }).await;
    }

    /// The verified bytes of a range, or the DataNode's refusal.
    pub async fn read(
        &mut self,
        id: u64,
        stamp: u64,
        offset: usize,
        length: usize,
    ) -> Result<Vec<u8>, String> {
        let (header, len) = (header(id, stamp), length as u64);
        let request = OpReadBlockProto { header, offset: offset as u64, len, send_checksums: None };
        let response = self.request(Op::ReadBlock, &request).await;
        let info = response.read_op_checksum_info.ok_or(response.message())?;
        let checksum = Checksum::try_from(&info.checksum).unwrap();
        assert_eq!(info.chunk_offset, checksum.chunk_start(offset as u64));
        let mut data = Vec::new();
        for seqno in 0.. {
            let with_bytes = |received: &[u8]| {
                Ok(Packet::parse(received)?.map(|(packet, end)| ((packet, received[..end].to_vec()), end)))
            };
            let (packet, bytes) = self.receive(with_bytes).await.unwrap();
            let (offset, last) = (info.chunk_offset + data.len() as u64, packet.data.is_empty());
            assert_eq!(packet.header, PacketHeader { offset, seqno, last, sync: false });
            checksum
                .verify(&bytes[packet.data.clone()], &bytes[packet.sums])
                .map_err(|error| error.to_string())?;
            data.extend(&bytes[packet.data]);
            if last {
                break;
            }
        }
        let status = ClientReadStatusProto { status: Status::ChecksumOk.into() };
        self.send(&prost::Message::encode_length_delimited_to_vec(&status)).await;
        Ok(data[offset - info.chunk_offset as usize..][..length].to_vec())
    }
}

impl DataNode {
    pub async fn read(&self, id: u64, stamp: u64, length: usize) -> Result<Vec<u8>, String> {
        Client::connect(&self.address).await.read(id, stamp, 0, length).await
    }

    /// Checks that the replica is finalized with exactly this stamp and the first `length` test bytes.
    pub async fn assert_holds(&self, id: u64, stamp: u64, length: usize) {
        assert!(self.file(&format!("blk_{id}_{stamp}.meta")).is_some());
        assert_eq!(self.file(&format!("blk_{id}.synced")), None);
        assert_eq!(self.file(&format!("blk_{id}")).unwrap().metadata().unwrap().len(), length as u64);
        assert!(self.read(id, stamp, length).await.unwrap() == contents(length));
    }
}
