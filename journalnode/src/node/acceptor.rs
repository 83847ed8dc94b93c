//! A JournalNode's side of the protocol. It takes requests and the time, and owns no socket or clock.
//!
//! Whatever an answer says is on disk before the answer is returned.

use std::{io, sync::Arc};

use staddle_disk::Disk;
use staddle_proto::{
    TxId,
    peer::{
        JournalAck, JournalAppend, JournalBase, JournalBatches, JournalCluster, JournalJoin, JournalManifest,
        JournalState, from_journal::Response, to_journal::Request,
    },
};

use super::{
    images,
    log::{Log, LogError},
    manifest::ManifestFiles,
    segment, space,
};
use crate::{
    batch::{Header, SealedBatch},
    history::Position,
    lease::{LEASE_WITH_MARGIN, Time},
};

#[derive(Debug, thiserror::Error)]
pub enum AcceptorError {
    #[error("it holds no cluster")]
    Empty,
    #[error("it belongs to another cluster, {0:?}")]
    OtherCluster(String),
    #[error("another NameNode is creating the cluster")]
    Contended,
    #[error("its log does not hold the position that the batches follow")]
    Mismatch,
    #[error("a batch is out of order or fails its checksum")]
    BadBatch,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl From<io::Error> for AcceptorError {
    fn from(error: io::Error) -> Self {
        Self::Log(error.into())
    }
}

impl AcceptorError {
    /// What a failed write or sync left behind is unknown, so only a restart may follow it.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Log(LogError::Disk(_)))
    }
}

pub struct Acceptor {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) log: Log,
    /// The token of the last cluster whose image was staged here. A restart forgets it, which only fails
    /// that attempt.
    pub(super) staged: Option<u64>,
    pub(super) nearly_full: bool,
    /// No lease that rests on this node lasts beyond this.
    lease_ends: Time,
}

impl Acceptor {
    /// Recovers the node from its disk. One that has no manifest has no promises either, and takes `new_id`.
    pub fn open(disk: Arc<dyn Disk>, segment_bytes: u64, new_id: u64, now: Time) -> io::Result<Self> {
        let (files, manifest) = ManifestFiles::open(&*disk)?;
        if manifest.is_none() {
            set_aside(&*disk, new_id)?;
        }
        let manifest = manifest.unwrap_or(JournalManifest { member_id: new_id, ..Default::default() });
        // An earlier process may have renewed a lease just before it died.
        let lease_ends = if manifest.promised == 0 { now } else { now + LEASE_WITH_MARGIN };
        let log = Log::open(disk.clone(), files, manifest, segment_bytes)?;
        let acceptor = Self { disk, log, staged: None, nearly_full: false, lease_ends };
        acceptor.remove_incoming_images(|| false)?;
        acceptor.sweep_images()?;
        Ok(acceptor)
    }

    pub fn state(&self, now: Time) -> JournalState {
        let (log, manifest) = (&self.log, &self.log.manifest);
        JournalState {
            member_id: manifest.member_id,
            cluster: manifest.cluster.clone(),
            promised: manifest.promised,
            promised_to: manifest.promised_to,
            base: Some(log.history.base().into()),
            epoch_ends: log.history.ends().iter().map(|&end| end.into()).collect(),
            members: log.members().to_vec(),
            committed: log.committed.0,
            lost_through: manifest.lost_through,
            doubt_through: manifest.doubt_through,
            lease_nanos: self.lease_ends.saturating_sub(now).as_nanos() as u64,
            released: log.released,
            images: self.images().map(|image| image.txid).collect(),
        }
    }

    pub fn committed(&self) -> TxId {
        self.log.committed
    }

    pub fn check_cluster(&self, token: u64) -> Result<(), AcceptorError> {
        match &self.log.manifest.cluster {
            None => Err(AcceptorError::Empty),
            Some(ours) if ours.token != token => Err(AcceptorError::OtherCluster(ours.cluster_id.clone())),
            Some(_) => Ok(()),
        }
    }

    /// Makes an empty node part of the cluster. It votes only if the members include its id.
    pub fn join(&mut self, JournalJoin { cluster, decide }: JournalJoin) -> Result<(), AcceptorError> {
        let cluster = cluster.unwrap_or_default();
        if self.log.manifest.cluster.is_some() {
            return self.check_cluster(cluster.token);
        }
        if decide && self.staged != Some(cluster.token) {
            return Err(AcceptorError::Contended);
        }
        if self.disk.list()?.contains(&images::staged_name(cluster.token)) {
            self.log.manifest.images.extend(cluster.first_image);
        }
        let base = JournalBase { position: None, members: cluster.founders.clone() };
        self.log.manifest.cluster = Some(cluster);
        self.log.rebase(base)?;
        Ok(self.sweep_images()?)
    }

    /// Serves a session's waiting requests with one sync. After an error the session must end.
    pub fn serve(&mut self, requests: Vec<Request>, now: Time) -> Result<Vec<Response>, AcceptorError> {
        let responses: Result<_, _> =
            requests.into_iter().filter_map(|request| self.answer(request, now).transpose()).collect();
        if !responses.as_ref().is_err_and(AcceptorError::is_fatal) {
            self.log.sync()?;
        }
        responses
    }

    /// Committed batches for a follower. There are none if it is up to date.
    pub fn follow(&mut self, after: TxId) -> Result<JournalBatches, AcceptorError> {
        self.read(after, self.log.committed)
    }

    /// Reads one message's worth of the log, which finds damage before a reader needs the bytes. Returns
    /// where the next call is to go on.
    pub fn scrub(&mut self, after: TxId) -> Result<TxId, AcceptorError> {
        let read = self.follow(after.max(self.log.history.base().txid))?;
        let last = read.batches.last().and_then(|batch| Header::parse(batch));
        Ok(last.map_or(TxId(0), |header| header.last.txid))
    }

    pub fn check_space(&mut self, reserved_bytes: u64) -> Result<(), AcceptorError> {
        let available = self.disk.available_bytes()?;
        let nearly_full = available < reserved_bytes;
        if nearly_full && !self.nearly_full {
            tracing::warn!("the disk is nearly full: {available} bytes are free");
        }
        self.nearly_full = nearly_full;
        Ok(self.log.keep_spare()?)
    }

    /// Notices a damaged manifest, and a short or missing segment or image.
    pub fn check_files(&mut self) -> Result<(), AcceptorError> {
        for image in self.images().collect::<Vec<_>>() {
            if space::size(&*self.disk, &images::name(image.txid))? != Some(image.length) {
                self.note_damaged_image(image)?;
            }
        }
        Ok(self.log.check_files()?)
    }

    /// Makes the next checks read the medium.
    pub(super) fn drop_caches(&self) -> io::Result<()> {
        for name in self.disk.list()? {
            space::open(&*self.disk, &name)?.map_or(Ok(()), |file| file.drop_cache())?;
        }
        Ok(())
    }

    fn answer(&mut self, request: Request, now: Time) -> Result<Option<Response>, AcceptorError> {
        let promised = self.log.manifest.promised;
        Ok(Some(match request {
            Request::Hello(cluster) => self.greet(cluster, now)?,
            _ if self.log.manifest.cluster.is_none() => return Err(AcceptorError::Empty),
            Request::Promise(promise) => {
                if promise.epoch > promised {
                    self.log.manifest.promised = promise.epoch;
                    self.log.manifest.promised_to = promise.writer;
                    self.log.save()?;
                }
                Response::State(self.state(now))
            }
            Request::Append(append) if append.epoch == promised => Response::Ack(self.append(append, now)?),
            Request::Read(read) if read.epoch == promised => {
                Response::Batches(self.read(TxId(read.after), TxId(read.through))?)
            }
            Request::Rebase(rebase) if rebase.epoch == promised => {
                let base = rebase.base.unwrap_or_default();
                if !self.log.history.holds(base.position.into()) {
                    self.log.rebase(base)?;
                }
                return Ok(None);
            }
            // A writer asks for the promise first, so this one has been superseded.
            Request::Append(_) | Request::Read(_) | Request::Rebase(_) => Response::State(self.state(now)),
        }))
    }

    fn greet(&mut self, cluster: JournalCluster, now: Time) -> Result<Response, AcceptorError> {
        self.join(JournalJoin { cluster: Some(cluster), decide: false })?;
        Ok(Response::State(self.state(now)))
    }

    fn append(&mut self, append: JournalAppend, now: Time) -> Result<JournalAck, AcceptorError> {
        let mut matched = Position::from(append.previous);
        if !self.log.history.holds(matched) {
            return Err(AcceptorError::Mismatch);
        }
        self.lease_ends = now + LEASE_WITH_MARGIN;
        // Before the batches, so that their frames record it.
        self.log.committed = self.log.committed.max(matched.txid.min(TxId(append.committed)));
        for bytes in append.batches {
            let follows = |batch: &SealedBatch| batch.header.first == matched.txid.next();
            let batch = SealedBatch::verify(bytes).filter(follows).ok_or(AcceptorError::BadBatch)?;
            if !self.log.history.holds(batch.last()) {
                if batch.header.first <= self.log.last().txid {
                    self.log.cut(batch.header.first)?;
                }
                self.log.append(&batch)?;
            }
            matched = batch.last();
            self.log.committed = self.log.committed.max(matched.txid.min(TxId(append.committed)));
        }
        self.note_refilling(append.epoch, append.tip)?;
        let has_image = self.images().any(|image| image.txid >= self.log.history.base().txid.0);
        Ok(JournalAck {
            matched: matched.txid.0,
            nearly_full: self.nearly_full || self.log.out_of_room,
            has_image,
        })
    }

    fn note_refilling(&mut self, epoch: u64, tip: u64) -> io::Result<()> {
        let (last, manifest, mut refilled) = (self.log.last(), &mut self.log.manifest, false);
        for missing in [&mut manifest.lost_through, &mut manifest.doubt_through] {
            // This node acknowledged nothing of this epoch that its writer does not hold.
            if let Some(through) = missing.as_mut().filter(|it| it.epoch == epoch && it.txid == u64::MAX) {
                through.txid = tip;
            }
            refilled |= missing.take_if(|through| Position::from(*through) <= last).is_some();
        }
        if refilled {
            tracing::info!("the log has been refilled");
            self.log.save()?;
        }
        Ok(())
    }

    fn read(&mut self, after: TxId, through: TxId) -> Result<JournalBatches, AcceptorError> {
        let purged = (after < self.log.history.base().txid).then(|| self.log.base());
        let batches = if purged.is_some() { Vec::new() } else { self.log.read(after, through)? };
        Ok(JournalBatches { after: after.0, batches, purged })
    }
}

/// Without a manifest the promises are lost, so the node is a new member. Its old files are kept for the operator.
fn set_aside(disk: &dyn Disk, new_id: u64) -> io::Result<()> {
    let mut names = disk.list()?;
    names.retain(|name| name.starts_with(segment::PREFIX) || name.starts_with(images::PREFIX));
    if !names.is_empty() {
        tracing::warn!(
            "both copies of the manifest are lost; the old files become unused_*, and the node refills"
        );
    }
    names.iter().try_for_each(|name| disk.rename(name, &format!("unused_{new_id:016x}_{name}")))?;
    disk.sync()
}
