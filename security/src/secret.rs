//! The cluster secret, by which the daemons of one machine know each other. It never leaves the process: only proofs
//! made with it do.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use rustix::process::{getegid, geteuid, getgroups};
use staddle_disk::{create_new_file, create_private_directory, sync_directory};

/// A proof gives its hearer something to test guesses against, so the secret must be past guessing.
const MIN_SECRET_BYTES: usize = 32;
/// Room for the longest RSA key, with its chain in the same file.
const MAX_FILE_BYTES: u64 = 64 << 10;
/// Writing by the group, and anything by others. A group may read, so that daemons of several users can share a file.
const EXPOSING_MODE: u32 = 0o027;

pub type Nonce = [u8; 32];
pub type Proof = [u8; 32];

pub fn nonce() -> Nonce {
    rand::random()
}

pub struct ClusterSecret(hmac::Key);

impl ClusterSecret {
    /// One that no other process has.
    pub fn random() -> Self {
        Self::new(&nonce())
    }

    /// Makes the file if there is none. Processes that do so at once all get the same secret.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        if !path.exists() {
            create(path).with_context(|| format!("cannot make the cluster secret {path:?}"))?;
        }
        let text = check_owner(path)
            .and_then(|()| read_private(path))
            .with_context(|| format!("cannot use the cluster secret {path:?}"))?;
        let secret = text.trim_ascii();
        ensure!(
            secret.len() >= MIN_SECRET_BYTES,
            "the cluster secret {path:?} has under {MIN_SECRET_BYTES} bytes: remove it to have a new one made"
        );
        Ok(Self::new(secret))
    }

    fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    pub fn prove(&self, statement: &[u8]) -> Proof {
        hmac::sign(&self.0, statement).as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    /// Compares in constant time.
    pub fn accepts(&self, statement: &[u8], proof: &Proof) -> bool {
        hmac::verify(&self.0, statement, proof).is_ok()
    }
}

/// The file appears whole or not at all, and never replaces another.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    create_private_directory(directory)?;
    let draft = path.with_added_extension(format!("{:016x}", rand::random::<u64>()));
    let mut file = create_new_file(&draft)?;
    let linked = writeln!(file, "{}", BASE64_STANDARD.encode(nonce()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&draft, &path));
    fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => sync_directory(directory),
    }
}

/// Root can read any file, so it could take a secret that another user has put there for it.
fn check_owner(path: &Path) -> Result<()> {
    let file = path.metadata()?;
    let is_shared = getgroups()?.into_iter().chain([getegid()]).any(|group| group.as_raw() == file.gid());
    let is_own = [0, geteuid().as_raw()].contains(&file.uid());
    ensure!(is_own || is_shared, "it belongs to another user, and to none of this user's groups");
    Ok(())
}

/// The contents of a key's file, unless other users could read or change it.
pub(crate) fn read_private(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mode = file.metadata()?.permissions().mode() & 0o777;
    ensure!(mode & EXPOSING_MODE == 0, "its mode is {mode:o}, which lets other users in: make it 600 or 640");
    let mut contents = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)?;
    ensure!(contents.len() as u64 <= MAX_FILE_BYTES, "it has over {MAX_FILE_BYTES} bytes");
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use std::{fs::Permissions, thread};

    use super::*;

    #[test]
    fn those_who_start_at_once_share_one_private_secret() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("new/cluster.secret");
        let prove = || ClusterSecret::open_or_create(&path).unwrap().prove(b"statement");
        let proofs = thread::scope(|scope| [(); 8].map(|()| scope.spawn(prove)).map(|it| it.join().unwrap()));
        assert_eq!(proofs, [prove(); 8]);

        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn a_proof_holds_for_one_secret_and_one_statement() {
        let secret = ClusterSecret::random();
        let proof = secret.prove(b"this");
        assert!(secret.accepts(b"this", &proof));
        assert!(!secret.accepts(b"that", &proof));
        assert!(!ClusterSecret::random().accepts(b"this", &proof));
    }

    #[test]
    fn an_exposed_or_short_secret_is_refused_and_not_shown() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("cluster.secret");
        let refusal = |contents: &str, mode| {
            fs::write(&path, contents).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            ClusterSecret::open_or_create(&path).err().map(|error| format!("{error:#}"))
        };
        let long = "hunter2 ".repeat(5);
        assert_eq!(refusal(&long, 0o640), None);
        for (contents, mode, expected) in [
            (long.as_str(), 0o644, "its mode is 644"),
            (long.as_str(), 0o660, "its mode is 660"),
            ("hunter2\n", 0o600, "under 32 bytes"),
            ("", 0o600, "under 32 bytes"),
        ] {
            let refusal = refusal(contents, mode).unwrap();
            assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
