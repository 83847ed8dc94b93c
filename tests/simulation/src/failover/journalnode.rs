//! A JournalNode's process: the shipping acceptor on a simulated disk, its sessions, and its upkeep.

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use staddle_disk::{Disk, SimulatedDisk};
use staddle_journalnode::cores::{Acceptor, AcceptorError};
use staddle_proto::{
    TxId,
    peer::{JournalBatches, JournalImage, JournalState, from_journal::Response, to_journal::Request},
};
use tokio::sync::Notify;

use super::{Sabotage, cluster::Cluster, journal::ask, lock::Lock, rule};
use crate::engine::{Process, Receiver, Sender, millis};

const SEGMENT_BYTES: u64 = 4 << 10;
pub const RESERVED_BYTES: u64 = 1 << 20;
const UPKEEP_ROUND: Duration = millis(500);
const INCOMING: &str = "incoming_0";

pub struct JournalNode {
    pub process: Process,
    pub lock: Lock,
    cluster: Rc<Cluster>,
    index: usize,
    disk: SimulatedDisk,
    /// `None` if the disk failed while it was opened.
    acceptor: RefCell<Option<Acceptor>>,
    committed: Cell<TxId>,
    commit_advanced: Notify,
}

#[derive(Clone)]
pub struct Image {
    pub description: JournalImage,
    pub bytes: Bytes,
}

impl Image {
    pub fn new(txid: TxId, bytes: Bytes) -> Self {
        let (length, checksum) = (bytes.len() as u64, crc32fast::hash(&bytes));
        Self { description: JournalImage { txid: txid.0, length, checksum }, bytes }
    }
}

impl JournalNode {
    pub fn start(cluster: &Rc<Cluster>, index: usize) {
        let host = &cluster.journal_hosts[index];
        let (process, disk) = (Process::start(&host.machine, &host.address), host.disk.borrow().clone());
        let opened = Acceptor::open(Arc::new(disk.clone()), SEGMENT_BYTES, host.next_id.get(), process.now());
        let (lock, committed, commit_advanced) = Default::default();
        let (cluster, acceptor) = (cluster.clone(), RefCell::default());
        let node =
            Rc::new(Self { process, lock, cluster, index, disk, acceptor, committed, commit_advanced });
        host.node.set(node.clone());
        match opened {
            Ok(acceptor) => {
                host.unchecked.set(false);
                node.acceptor.replace(Some(acceptor));
                node.process.trace(format_args!("starts: {}", node.describe()));
                node.process.spawn(node.clone().keep_up());
            }
            Err(error) => node.exit(&error.to_string()),
        }
    }

    /// `None` if the node is dead or refuses.
    pub fn with<T>(&self, work: impl FnOnce(&mut Acceptor) -> Result<T, AcceptorError>) -> Option<T> {
        let mut slot = self.acceptor.borrow_mut();
        let acceptor = slot.as_mut().filter(|_| self.process.is_alive())?;
        let result = work(acceptor);
        match &result {
            Err(error) if error.is_fatal() => self.exit(&error.to_string()),
            Err(error) => self.process.trace(format_args!("refuses: {error}")),
            Ok(_) => {}
        }
        if self.committed.replace(acceptor.committed()) != acceptor.committed() {
            self.commit_advanced.notify_waiters();
        }
        result.ok()
    }

    /// A real node would not come back from any cause but these.
    fn exit(&self, cause: &str) {
        if !cause.starts_with("the simulated disk") {
            self.process.sim().violate(rule::RECOVERY, format!("{} exits: {cause}", self.process.name()));
        }
        self.process.note("JournalNode: stopped by a failed write");
        self.cluster.restart_journalnode(self.index, self.process.sim().chance(0.7));
    }

    pub fn state(&self) -> Option<JournalState> {
        self.with(|acceptor| Ok(acceptor.state(self.process.now())))
    }

    pub fn describe(&self) -> String {
        let state = self.state().map(|state| JournalState { cluster: None, ..state });
        format!("{state:?} {:?}", self.disk.list().unwrap_or_default())
    }

    pub async fn serve_writer(self: Rc<Self>, requests: Receiver<Request>, responses: Sender<Response>) {
        while let Ok(first) = requests.receive().await {
            let mut arrived: Vec<_> =
                [first].into_iter().chain(std::iter::from_fn(|| requests.try_receive())).collect();
            arrived.iter_mut().for_each(|request| self.tamper_with(request));
            let Some(answers) = self.with(|acceptor| acceptor.serve(arrived, self.process.now())) else {
                return;
            };
            for mut answer in answers {
                if let Response::State(state) = &mut answer {
                    if state.lost_through.is_some() {
                        self.process.note("JournalNode: told a writer of damage");
                    }
                    if state.doubt_through.is_some() {
                        self.process.note("JournalNode: told a writer of a write in doubt");
                    }
                    if self.cluster.lacks(Sabotage::LeaseWait) {
                        state.lease_nanos = 0;
                    }
                }
                responses.send(answer);
            }
        }
    }

    fn tamper_with(&self, request: &mut Request) {
        if let Request::Append(append) = request
            && self.cluster.lacks(Sabotage::EpochCheck)
        {
            append.epoch = self.state().map_or(0, |state| state.promised);
        }
    }

    pub async fn serve_follower(self: Rc<Self>, token: u64, after: TxId, reply: Sender<JournalBatches>) {
        if self.with(|acceptor| acceptor.check_cluster(token)).is_none() {
            return;
        }
        while self.committed.get() <= after && !reply.is_abandoned() {
            self.commit_advanced.notified().await;
        }
        if !reply.is_abandoned()
            && let Some(batches) = self.with(|acceptor| acceptor.follow(after))
        {
            reply.send(batches);
        }
    }

    /// Stores an image of the cluster with this token, or stages the first one.
    pub fn receive_image(&self, token: u64, image: &Image, stage: bool) -> Option<()> {
        if !stage {
            self.with(|acceptor| acceptor.check_cluster(token))?;
        }
        let write = || {
            let file = self.disk.create(INCOMING)?;
            file.write(0, &image.bytes).and_then(|()| file.sync())
        };
        let stored = write().ok().and_then(|()| {
            self.with(|acceptor| match stage {
                true => acceptor.stage_image(token, INCOMING),
                false => Ok(acceptor.add_image(image.description, INCOMING)?),
            })
        });
        if stored.is_none() && self.process.is_alive() {
            // If this fails too, the upkeep removes it.
            let _ = self.disk.remove(INCOMING);
        }
        stored
    }

    /// Stops offering the image if it is damaged.
    pub fn send_image(&self, txid: u64) -> Option<Image> {
        let description = self.with(|acceptor| Ok(acceptor.image(txid)))??;
        let intact = self.read_image(description);
        if intact.is_none() {
            self.process.note("JournalNode: found a damaged image");
            self.with(|acceptor| Ok(acceptor.note_damaged_image(description)?));
        }
        intact
    }

    fn read_image(&self, description: JournalImage) -> Option<Image> {
        let read = || {
            let file = self.disk.open(&format!("fsimage_{:019}", description.txid))?;
            let mut bytes = vec![0; file.size()? as usize];
            file.read(0, &mut bytes)?;
            io::Result::Ok(Image::new(TxId(description.txid), bytes.into()))
        };
        read().ok().filter(|image| image.description == description)
    }

    pub fn images_are_intact(&self) -> bool {
        self.with(|acceptor| Ok(acceptor.images().all(|image| self.read_image(image).is_some())))
            == Some(true)
    }

    async fn keep_up(self: Rc<Self>) {
        let (mut scrubbed, mut verified) = (TxId(0), Vec::new());
        loop {
            self.upkeep_round(&mut scrubbed, &mut verified).await;
            self.process.sleep(UPKEEP_ROUND).await;
        }
    }

    async fn upkeep_round(&self, scrubbed: &mut TxId, verified: &mut Vec<u64>) -> Option<()> {
        self.with(|acceptor| acceptor.check_space(RESERVED_BYTES))?;
        self.with(Acceptor::check_files)?;
        self.with(|acceptor| Ok(acceptor.remove_incoming_images(|| false)?))?;
        *scrubbed = self.with(|acceptor| acceptor.scrub(*scrubbed))?;
        let own = self.state()?;
        for &txid in own.images.iter().filter(|txid| !verified.contains(txid)) {
            self.send_image(txid)?;
        }
        verified.clone_from(&own.images);
        let token = own.cluster.as_ref()?.token;

        let others = own.members.iter().filter(|member| member.id != own.member_id);
        let is_listed = |node: &Rc<Self>| others.clone().any(|member| member.name == node.process.name());
        let peers = self.cluster.journalnodes().filter(is_listed);
        let answers = join_all(peers.map(|peer| ask(&self.process, peer, |peer| peer.state()))).await;
        let (peers, mut states): (Vec<_>, Vec<_>) =
            answers.into_iter().flatten().filter(|(_, state)| state.cluster == own.cluster).unzip();
        let base = own.base;
        states.push(own);
        self.with(|acceptor| Ok(acceptor.purge(&states)?))?;
        if self.state()?.base != base {
            self.process.note("JournalNode: purged segments");
        }
        for txid in self.with(|acceptor| Ok(acceptor.missing_images(&states)))? {
            let (peer, _) = peers.iter().zip(&states).find(|(_, state)| state.images.contains(&txid))?;
            let (_, image) = ask(&self.process, peer.clone(), move |peer| peer.send_image(txid)).await?;
            self.receive_image(token, &image, false)?;
            self.process.note("JournalNode: copied an image from a peer");
        }
        Some(())
    }
}
