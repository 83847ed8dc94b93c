//! Starts and stops one DataNode, and holds what its parts share.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use staddle_config::{Account, Config, DataNodeSettings, HttpRole, Nameservice, WebSettings};
use staddle_proto::peer::{DataNodeAddress, recovery_service_server::RecoveryServiceServer};
use staddle_rpc::{
    Gate,
    http::HttpServer,
    listen,
    peer::{self, Trust},
    unblock,
};
use staddle_security::block_token::Keyring;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    admin::Admin,
    controls::Controls,
    drain::Drain,
    host_name::{host_name, own_host},
    monitor::Monitor,
    namenode::{self, Commands, Membership},
    recovery::Holder,
    rpc::ClientService,
    store::{Identity, Store},
    throttle::Throttle,
    transfer::{self, IdleConnections, Threads},
    upkeep,
};

/// How long a stopping DataNode waits for transfers that are stuck on a disk or a peer.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Node {
    pub settings: DataNodeSettings,
    pub address: DataNodeAddress,
    pub trust: Trust,
    pub uses_kerberos: bool,
    pub keys: Keyring,
    pub store: Store,
    pub threads: Threads,
    pub drain: Drain,
    pub idle_connections: IdleConnections,
    pub repair_throttle: Throttle,
    pub balance_throttle: Throttle,
    pub controls: Controls,
}

impl Node {
    /// The host to connect to for another DataNode.
    pub fn host_of<'a>(&self, ip: &'a str, host_name: &'a str) -> &'a str {
        if self.settings.use_host_names { host_name } else { ip }
    }
}

/// Runs a DataNode until `shutdown`.
pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    let settings = DataNodeSettings::from_config(&config)?;
    let controls = Controls::new(Nameservice::served(&config)?, settings.heartbeat_interval);
    let mut web = WebSettings::from_config(&config)?;
    web.client.use_datanode_hostname = settings.use_host_names;
    let (webhdfs, is_web_idle) = staddle_webhdfs::datanode::routes(controls.nameservice.subscribe(), web);
    let (trust, host_name, gate, identity) = unblock({
        let (config, settings) = (config.clone(), settings.clone());
        move || {
            let (trust, host_name) = (Trust::from_config(&config)?, host_name(&settings));
            let gate = Gate::from_config(
                &config,
                Account::DataNode,
                host_name.as_deref().unwrap_or(own_host(&settings)),
            )?;
            anyhow::Ok((trust, host_name, gate, Identity::open(&settings)?))
        }
    })
    .await?;
    let transfers = listen(&settings.transfer_address, DataNodeSettings::TRANSFER_ADDRESS_KEY).await?;
    let ipc = listen(&settings.ipc_address, DataNodeSettings::IPC_ADDRESS_KEY).await?;
    let http = HttpServer::bind(&config, HttpRole::DataNode, &settings.http_address).await?;

    let bound = transfers.local_addr()?;
    let (ip, port) = settings.advertised_address.clone().unwrap_or((bound.ip().to_string(), bound.port()));
    let address = DataNodeAddress {
        uuid: identity.uuid.clone(),
        ip,
        host_name: host_name.unwrap_or_default(),
        transfer_port: port.into(),
        ipc_port: ipc.local_addr()?.port().into(),
        http_port: http.plain_port().map_or(0, |port| settings.advertised_http_port.unwrap_or(port)).into(),
        https_port: http.advertised_secure_port().unwrap_or(0).into(),
    };
    let drained = CancellationToken::new();
    let membership = Arc::new(Membership::default());
    let (failures, node) = (identity.failures.clone(), Default::default());
    let monitor = Arc::new(Monitor { membership: membership.clone(), failures, node });
    let status = staddle_monitor::serve(http, webhdfs, monitor.clone(), drained.clone());

    let uses_kerberos = gate.uses_kerberos();
    let serve = async {
        let node = unblock(move || {
            let store = Store::open(identity, &settings)?;
            let threads = Threads::new(settings.max_transfers)?;
            let repair_throttle = Throttle::new(settings.repair_bandwidth);
            let balance_throttle = Throttle::new(settings.balance_bandwidth);
            anyhow::Ok(Arc::new(Node {
                settings,
                address,
                trust,
                uses_kerberos,
                keys: Keyring::default(),
                store,
                threads,
                drain: Drain::default(),
                idle_connections: IdleConnections::default(),
                repair_throttle,
                balance_throttle,
                controls,
            }))
        })
        .await?;
        monitor.node.get_or_init(|| node.clone());
        let peers = Routes::new(RecoveryServiceServer::new(Holder(node.clone())));
        let peers = peer::Server::new(peers, node.trust.clone());
        let admin = Admin::new(node.clone(), config.clone(), shutdown.clone());
        let clients = ClientService::new(node.clone(), admin, &config, gate.login().user())?;
        let rpc = staddle_rpc::serve(ipc, Arc::new(clients), gate.clone(), Some(peers), drained.clone());
        let (commands, deletions) = Commands::new(node.clone());
        let attached = namenode::attach_all(&commands, &membership);
        let work = async { tokio::join!(transfer::serve(transfers, &node), deletions, attached) };
        let served = tokio::select! {
            served = rpc => served,
            failed = upkeep::run(&node) => failed,
            _ = work => Ok(()),
            () = shutdown.cancelled().then(|()| node.drain.finish_transfers(is_web_idle)) => Ok(()),
        };
        drained.cancel();
        node.drain.dismiss_lone_writers().await;
        _ = tokio::time::timeout(STOP_GRACE, node.threads.stop()).await;
        served
    };
    tokio::try_join!(status, serve).map(|_| ())
}
