//! `staddle haadmin`, with Hadoop's commands, output and exit codes.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use staddle_config::{Config, FencingSettings, NameNodeAddress, Nameservice, keys};
use staddle_proto::hadoop::{HaRequestSource, HaServiceStateProto};
use staddle_rpc::{Login, RpcError, exception};
use staddle_zkfc::{NameNodeClient, Role, ZkfcClient};

/// Java's -1.
const FAILURE: u8 = 255;
const FORCE_ACTIVE: &str = "forceactive";
const FORCE_FENCE: &str = "forcefence";
const FORCE_MANUAL: &str = "forcemanual";

pub const USAGE: &str = "\
Usage: haadmin [-ns <nameserviceId>]
    [-checkHealth <serviceId>]
    [-failover [--forcefence] [--forceactive] <serviceId> <serviceId>]
    [-getAllServiceState]
    [-getServiceState <serviceId>]
    [-help]
    [-transitionToActive [--forceactive] [--forcemanual] <serviceId>]
    [-transitionToObserver [--forcemanual] <serviceId>]
    [-transitionToStandby [--forcemanual] <serviceId>]";

/// Every failure is printed as it stands, with Hadoop's prefix for its kind.
pub async fn run(config: Config, args: Vec<String>) -> Result<ExitCode> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    match execute(&config, &args).await {
        Ok(output) => write!(io::stdout(), "{output}").map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Err(error) => {
            eprintln!("{error:#}");
            Ok(ExitCode::from(FAILURE))
        }
    }
}

async fn execute(config: &Config, args: &[&str]) -> Result<String> {
    let (nameservice, command, args) = match args {
        ["-ns", nameservice, command, args @ ..] => (Some(*nameservice), *command, args),
        [] | ["-ns", ..] => bail!(USAGE),
        [command, args @ ..] => (None, *command, args),
    };
    let (flags, operands): (Vec<&str>, Vec<&str>) = args.iter().partition(|arg| arg.starts_with('-'));
    let flags: Vec<_> = flags.iter().map(|flag| flag.trim_start_matches('-')).collect();
    let name = command.trim_start_matches('-');
    let (operand_count, known_flags): (usize, &[&str]) = match command {
        "-help" => return Ok(format!("{USAGE}\n")),
        "-getAllServiceState" => (0, &[]),
        "-getServiceState" | "-checkHealth" => (1, &[]),
        "-transitionToStandby" | "-transitionToObserver" => (1, &[FORCE_MANUAL]),
        "-transitionToActive" => (1, &[FORCE_MANUAL, FORCE_ACTIVE]),
        "-failover" => (2, &[FORCE_ACTIVE, FORCE_FENCE]),
        _ => bail!("{name}: Unknown command\n{USAGE}"),
    };
    ensure!(flags.iter().all(|flag| known_flags.contains(flag)), "{name}: incorrect arguments\n{USAGE}");
    ensure!(operands.len() == operand_count, "{name}: incorrect number of arguments\n{USAGE}");

    let admin = Admin::new(config, nameservice, &flags).context("Illegal argument")?;
    let targets = operands.iter().map(|id| admin.target(id)).collect::<Result<Vec<_>>>()?;
    match (name, &targets[..]) {
        ("getServiceState", [target]) => Ok(admin.state(target).await.map_err(failed)? + "\n"),
        ("checkHealth", [target]) => admin.check_health(target).await.map(|()| String::new()),
        ("transitionToActive", [target]) => admin.manual(target, Role::Active).await.map(|()| String::new()),
        ("transitionToStandby", [target]) => {
            admin.manual(target, Role::Standby).await.map(|()| String::new())
        }
        ("transitionToObserver", [target]) => admin.observe(target).await.map(|()| String::new()),
        ("failover", [from, to]) => admin.failover(config, from, to).await.context("Failover failed"),
        _ => Ok(admin.all_states().await),
    }
}

struct Admin {
    nameservice: Nameservice,
    login: Login,
    source: HaRequestSource,
    force_active: bool,
    force_fence: bool,
    check_timeout: Duration,
    transition_timeout: Duration,
    step_down_timeout: Duration,
}

impl Admin {
    fn new(config: &Config, nameservice: Option<&str>, flags: &[&str]) -> Result<Self> {
        let known = config.given(keys::NAMESERVICES)?.unwrap_or_default();
        Ok(Self {
            nameservice: match nameservice {
                Some(id) if !known.iter().any(|known| known == id) => {
                    bail!("{id:?} is not in dfs.nameservices")
                }
                Some(id) => Nameservice::named(config, id)?,
                None => Nameservice::from_config(config)?,
            },
            login: staddle_client::command_login(config)?,
            source: match flags.contains(&FORCE_MANUAL) {
                true => HaRequestSource::RequestByUserForced,
                false => HaRequestSource::RequestByUser,
            },
            force_active: flags.contains(&FORCE_ACTIVE),
            force_fence: flags.contains(&FORCE_FENCE),
            step_down_timeout: config.read(keys::GRACEFUL_FENCE_TIMEOUT)?,
            check_timeout: config.read(keys::CLI_CHECK_TIMEOUT)?,
            transition_timeout: config.read(keys::NEW_ACTIVE_TIMEOUT)?,
        })
    }

    fn target(&self, id: &str) -> Result<&NameNodeAddress> {
        let all = &self.nameservice.namenodes;
        all.iter().find(|namenode| namenode.id == id).with_context(|| {
            let ids: Vec<_> = all.iter().map(|namenode| namenode.id.as_str()).collect();
            format!("Illegal argument: there is no NameNode {id:?}; the NameNodes are {}", ids.join(", "))
        })
    }

    fn client(&self, target: &NameNodeAddress) -> NameNodeClient {
        NameNodeClient::new(&target.rpc, &self.login)
    }

    async fn state(&self, target: &NameNodeAddress) -> Result<String, RpcError> {
        Ok(self.client(target).status(self.check_timeout).await?.state().as_str_name().to_lowercase())
    }

    async fn all_states(&self) -> String {
        let line = async |target: &NameNodeAddress| {
            let state =
                self.state(target).await.unwrap_or_else(|error| format!("Failed to connect: {error}"));
            format!("{:<50} {state:<10}\n", target.rpc)
        };
        join_all(self.nameservice.namenodes.iter().map(line)).await.concat()
    }

    async fn check_health(&self, target: &NameNodeAddress) -> Result<()> {
        match self.client(target).check_health(self.check_timeout).await {
            Ok(_) => Ok(()),
            Err(error) if error.is(exception::HEALTH_CHECK_FAILED) => bail!("Health check failed: {error}"),
            Err(error) => Err(failed(error)),
        }
    }

    fn check_manual_control(&self, target: &NameNodeAddress) -> Result<()> {
        ensure!(
            !self.nameservice.automatic_failover || self.source == HaRequestSource::RequestByUserForced,
            "Automatic failover is enabled for NameNode at {}\n\
             Refusing to manually manage HA state: use -failover, or insist with --{FORCE_MANUAL}.",
            target.rpc
        );
        Ok(())
    }

    async fn observe(&self, target: &NameNodeAddress) -> Result<()> {
        self.check_manual_control(target)?;
        match self.client(target).become_observer(self.source, self.transition_timeout).await {
            Ok(_) => Ok(()),
            Err(error) if error.is(exception::SERVICE_FAILED) => {
                bail!("transitionToObserver failed! {error}")
            }
            Err(error) => Err(failed(error)),
        }
    }

    async fn manual(&self, target: &NameNodeAddress, role: Role) -> Result<()> {
        self.check_manual_control(target)?;
        let must_be_alone = role == Role::Active && !self.force_active;
        for other in self.nameservice.namenodes.iter().filter(|other| must_be_alone && *other != target) {
            let state = self.state(other).await.with_context(|| {
                format!("transitionToActive: {} may be active (--{FORCE_ACTIVE} skips this check)", other.id)
            })?;
            ensure!(state != "active", "transitionToActive: Node {} is already active", other.id);
        }
        self.transition(target, role).await.map_err(failed)
    }

    async fn transition(&self, target: &NameNodeAddress, role: Role) -> Result<(), RpcError> {
        self.client(target).transition(role, self.source, self.transition_timeout).await.map(drop)
    }

    async fn failover(
        &self,
        config: &Config,
        from: &NameNodeAddress,
        to: &NameNodeAddress,
    ) -> Result<String> {
        if self.nameservice.automatic_failover {
            ensure!(
                !self.force_active && !self.force_fence,
                "--{FORCE_FENCE} and --{FORCE_ACTIVE} are unsupported with automatic failover"
            );
            ZkfcClient::new(&to.zkfc, &self.login).graceful_failover(self.transition_timeout).await?;
            return Ok(format!("Failover to NameNode at {} successful\n", to.rpc));
        }
        ensure!(from != to, "the two NameNodes are the same");
        let fencing = FencingSettings::from_config(config, &self.nameservice.id)?;
        let status = self.client(to).status(self.check_timeout).await?;
        ensure!(status.state() == HaServiceStateProto::Standby, "{} is not a standby", to.id);
        let ready = status.ready_to_become_active() || self.force_active;
        ensure!(ready, "{} is not ready to become active: {}", to.id, status.not_ready_reason());
        self.check_health(to).await?;
        let stepped_down =
            self.client(from).transition(Role::Standby, self.source, self.step_down_timeout).await;
        if let Err(RpcError::Remote(refusal)) = stepped_down {
            return Err(refusal.into());
        }
        // The new epoch fences an old active that does not answer, so the methods come after it.
        self.transition(to, Role::Active).await?;
        if (self.force_fence || stepped_down.is_err())
            && !fencing.methods.is_empty()
            && let Err(cause) = staddle_zkfc::fence(&fencing, &self.nameservice.id, from).await
        {
            eprintln!("{cause:#}");
        }
        Ok(format!("Failover from {} to {} successful\n", from.id, to.id))
    }
}

fn failed(error: RpcError) -> anyhow::Error {
    anyhow!("Operation failed: {error}")
}
