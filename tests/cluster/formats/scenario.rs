//! Makes a fixture: a small cluster that does everything once before an image and once after it, and is killed.

use std::fs;

use bytes::Bytes;
use staddle_client::{Client, CreateOptions, FileWriter};
use staddle_proto::hadoop::*;
use staddle_rpc::{CallTag, Connection, protocol};
use staddle_security::delegation::Token;

use super::{CONTENTS, contents};
use crate::{
    backups::Extra,
    harness::{Cluster, block_on, wait_until},
};

/// Blocks and segments are tiny, and no read moves an access time.
pub const SHAPE: &str = "--namenodes 1 --journalnodes 1 --datanodes 1 -D dfs.blocksize=1k \
    -D dfs.namenode.fs-limits.min-block-size=1k -D staddle.journalnode.segment.size=24k \
    -D dfs.namenode.accesstime.precision=36500d -D dfs.namenode.backup.http-address=127.0.0.1:0 \
    -D dfs.namenode.delegation.token.always-use=true -D dfs.namenode.delegation.token.renew-interval=30000d \
    -D dfs.namenode.delegation.token.max-lifetime=30000d";
/// The owner and the renewer of the delegation token that the root's one attribute holds.
const TOKEN_OWNER: &str = "ann";
/// In both trees.
pub const AWKWARD_NAME: &str = "tab\t line\n return\r, \"<b>&amp;\\ %x0A \u{1b}é";

/// In each, `@` stands for the tree.
const COMMANDS: &str = "
    fs -mkdir -p @/shared/deep/er @/quota @/unused
    fs -chown ann:staff @/shared
    fs -chmod 1775 @/shared
    fs -setfacl -m user:bob:rw-,default:group:guests:r-x @/shared
    fs -setfattr -n user.text -v value @/shared
    fs -setfattr -n trusted.bytes -v 0x00ff @/large
    fs -setfattr -n user.gone @/large
    fs -setfattr -x user.gone @/large
    fs -setrep 2 @/empty
    fs -concat @/joined @/part @/rest
    fs -mv @/small @/large @/doomed @/shared
    fs -setfacl -m group:readers:r-- @/shared/small
    storagepolicies -setStoragePolicy -path @/quota -policy WARM
    dfsadmin -setQuota 100 @/quota
    dfsadmin -setSpaceQuota 1m @/quota
    dfsadmin -setSpaceQuota 64k -storageType SSD @/quota
    dfsadmin -allowSnapshot @/unused
    dfsadmin -disallowSnapshot @/unused
    dfsadmin -allowSnapshot @/shared
    fs -createSnapshot @/shared first
    fs -rm -skipTrash @/shared/doomed
    fs -mv @/shared/deep/er @/shared/moved
    fs -createSnapshot @/shared dropped
    fs -truncate 1500 @/shared/large
    fs -chmod 600 @/shared/small
    fs -createSnapshot @/shared unnamed
    fs -renameSnapshot @/shared unnamed second
    fs -deleteSnapshot @/shared dropped";

/// The cluster is down afterwards, and its directory has what it held in [`CONTENTS`].
pub fn run() -> Cluster {
    let cluster = Cluster::start(SHAPE);
    let client = cluster.client();
    block_on(client.set_owner("/", "hdfs", "hadoop")).unwrap();
    let _open_in_image = fill(&cluster, &client, "/image");
    keep_one_token_and_cancel_another(&cluster);
    cluster.staddle("dfsadmin -saveNamespace").success();

    // The journal's own records: an epoch that ends, one that starts, a member's new address, and a roll.
    // With one member, a copy of the fixture has no recorded peer to call.
    let journalnode = cluster.node("jn1");
    let moved = format!("qjournal://{}/local", journalnode.rpc().replace("127.0.0.1", "localhost"));
    cluster.command("stop nn1").success();
    let brief_tokens = "dfs.namenode.delegation.token.renew-interval=1";
    cluster.command(&format!("start -D dfs.namenode.shared.edits.dir={moved} -D {brief_tokens}")).success();
    wait_until("the new address", || super::counts(&cluster, &journalnode.dir)["OP_SET_MEMBERS"] > 0);
    cluster.staddle("dfsadmin -rollEdits").success();

    let backup = Extra::start(&cluster, "backup", "-backup");
    wait_until("the backup's image", || backup.node.dir.exists() && backup.node.newest_image().is_some());
    new_token(&client);
    wait_until("the expiry", || super::counts(&cluster, &journalnode.dir)["OP_EXPIRE_DELEGATION_TOKENS"] > 0);
    let _open_in_journal = fill(&cluster, &client, "/journal");
    backup.wait_until_level(&cluster, "the-last-edit");
    let lines: String = contents::of(&client).iter().map(|line| format!("{line}\n")).collect();
    fs::write(cluster.dir().join(CONTENTS), lines).unwrap();
    wait_until("the scanner", || cluster.dir().join("dn1/scanner.cursor").exists());
    drop(backup);
    cluster.kill_all();
    cluster
}

/// Makes every kind of edit under `top`, and returns the writer of a file that stays open.
fn fill(cluster: &Cluster, client: &Client, top: &str) -> FileWriter {
    let path = |name: &str| format!("{top}/{name}");
    let files = [
        ("empty", 0),
        ("small", 10),
        ("large", 2_600),
        ("doomed", 5),
        ("joined", 7),
        ("part", 9),
        ("rest", 4),
        (AWKWARD_NAME, 1),
    ];
    for (name, length) in files {
        block_on(synced(client, &path(name), &[length]).close()).unwrap();
    }
    block_on(client.set_times(&path("empty"), 1_000_000_000_000, 1_100_000_000_000)).unwrap();
    let mut appended = block_on(client.append(&path("small"))).unwrap();
    block_on(appended.write("appended".into())).unwrap();
    block_on(appended.close()).unwrap();

    for command in COMMANDS.lines().filter(|line| !line.is_empty()) {
        cluster.staddle(&command.replace('@', top)).success();
        if command.contains("-truncate") {
            await_closing(client, &path("shared/large"));
        }
    }

    let (src, client_name) = (path("recovered"), "another".to_owned());
    let _deposed = synced(client, &src, &[20]);
    let recovery = RecoverLeaseRequestProto { src: src.clone(), client_name };
    let _: RecoverLeaseResponseProto = block_on(client.call("recoverLease", &recovery)).unwrap();
    await_closing(client, &src);

    abandon_a_block(client, path("abandoned"));
    resend_without_effect(cluster, client, path("absent"));
    // The second sync is small, so it goes to the sync record's log.
    synced(client, &path("open"), &[1_500, 100])
}

/// A new file, with an `hsync` after each of these many bytes.
fn synced(client: &Client, path: &str, lengths: &[usize]) -> FileWriter {
    let mut writer = block_on(client.create(path, CreateOptions::default())).unwrap();
    for &length in lengths.iter().filter(|&&length| length > 0) {
        block_on(writer.write(Bytes::from_iter(path.bytes().cycle().take(length)))).unwrap();
        block_on(writer.hsync()).unwrap();
    }
    writer
}

fn new_token(client: &Client) -> TokenProto {
    let request = GetDelegationTokenRequestProto { renewer: TOKEN_OWNER.into() };
    let GetDelegationTokenResponseProto { token } =
        block_on(client.call("getDelegationToken", &request)).unwrap();
    token.unwrap()
}

pub fn renew_token(cluster: &Cluster, token: TokenProto) {
    let (owner, request) = (cluster.client_of(TOKEN_OWNER), RenewDelegationTokenRequestProto { token });
    let _: RenewDelegationTokenResponseProto =
        block_on(owner.call("renewDelegationToken", &request)).unwrap();
}

fn keep_one_token_and_cancel_another(cluster: &Cluster) {
    let owner = cluster.client_of(TOKEN_OWNER);
    let (kept, request) = (new_token(&owner), CancelDelegationTokenRequestProto { token: new_token(&owner) });
    let Empty {} = block_on(owner.call("cancelDelegationToken", &request)).unwrap();
    renew_token(cluster, kept.clone());
    cluster
        .staddle(&format!("fs -setfattr -n user.token -v {} /", Token::from(kept).to_url_string()))
        .success();
}

fn await_closing(client: &Client, path: &str) {
    wait_until("the recovery", || contents::is_closed(client, path));
}

fn abandon_a_block(client: &Client, src: String) {
    let (writer, holder) = (synced(client, &src, &[]), client.name().to_owned());
    let request =
        AddBlockRequestProto { src: src.clone(), client_name: holder.clone(), ..Default::default() };
    let AddBlockResponseProto { block } = block_on(client.call("addBlock", &request)).unwrap();
    let request = AbandonBlockRequestProto { b: block.b, src, holder, file_id: None };
    let Empty {} = block_on(client.call("abandonBlock", &request)).unwrap();
    block_on(writer.close()).unwrap();
}

fn resend_without_effect(cluster: &Cluster, client: &Client, src: String) {
    let (namenode, request) = (cluster.node("nn1"), DeleteRequestProto { src, recursive: false });
    let connection =
        block_on(Connection::open(namenode.rpc(), protocol::CLIENT, &client.settings().user)).unwrap();
    let resent =
        connection.call_tagged::<_, DeleteResponseProto>(CallTag::fresh().resent(), "delete", &request);
    assert_eq!(block_on(resent).unwrap(), DeleteResponseProto { result: false });
}
