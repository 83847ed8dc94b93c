//! A cluster's own certificate authority, kept in one directory with what it has issued:
//!
//! ```text
//! authority/ca.pem, ca-key.pem
//! HOST/ca.pem, cert.pem, key.pem
//! ```

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use ring::digest::{SHA256, digest};
use rustls::pki_types::{ServerName, UnixTime};
use staddle_config::TlsFiles;
use staddle_disk::{create_private_directory, replace_file};

use crate::{
    secret::read_private,
    tls::{DAEMON_NAME, DaemonTls},
};

/// An expired certificate stops a cluster, and nothing renews it unasked, so it lasts long.
pub const DEFAULT_DAYS: u32 = 3650;
/// As long as the authority's own certificate.
pub const MAX_DAYS: u32 = 3 * DEFAULT_DAYS;
pub const AUTHORITY_DIRECTORY: &str = "authority";
const AUTHORITY_KEY: &str = "ca-key.pem";
/// A certificate is valid from one day back, for hosts whose clocks are behind.
const DAY: Duration = Duration::from_secs(86_400);

pub struct Authority {
    directory: PathBuf,
    issuer: Issuer<'static, KeyPair>,
    /// All of `ca.pem`, which holds two certificates while an authority is being replaced.
    trusted: Vec<u8>,
}

impl Authority {
    pub fn open_or_create(directory: &Path) -> Result<Self> {
        let own = directory.join(AUTHORITY_DIRECTORY);
        let (key_path, certificate_path) = (own.join(AUTHORITY_KEY), TlsFiles::in_directory(&own).authority);
        // The certificate is written last, so without it nothing has been issued.
        if !certificate_path.exists() {
            create_private_directory(&own).with_context(|| format!("cannot make {own:?}"))?;
            let key = KeyPair::generate()?;
            write(&key_path, key.serialize_pem().as_bytes())?;
            write_public(&certificate_path, authority_params(&key).self_signed(&key)?.pem().as_bytes())?;
        }
        let pem = read_private(&key_path).with_context(|| format!("cannot use the key {key_path:?}"))?;
        let key = KeyPair::from_pem(&String::from_utf8_lossy(&pem))
            .map_err(|_| anyhow!("{key_path:?} holds no unencrypted key in PEM form"))?;
        Ok(Self {
            directory: directory.to_owned(),
            issuer: Issuer::new(authority_params(&key), key),
            trusted: fs::read(&certificate_path)
                .with_context(|| format!("cannot read {certificate_path:?}"))?,
        })
    }

    /// Where [`issue`](Self::issue) puts the files of the host with this first name.
    pub fn host_directory(&self, host: &str) -> PathBuf {
        self.directory.join(host)
    }

    /// Makes a new key and certificate for the host that has these names or addresses, in place of any that it had.
    /// Returns their directory, which is what `staddle.tls.dir` names.
    pub fn issue(&self, names: &[&str], days: u32) -> Result<PathBuf> {
        check_names(names)?;
        ensure!((1..=MAX_DAYS).contains(&days), "a certificate lasts from 1 to {MAX_DAYS} days, not {days}");
        let mut params = params(names[0], days);
        let all: Vec<_> = names.iter().chain([&DAEMON_NAME]).map(|name| name.to_string()).collect();
        params.subject_alt_names = CertificateParams::new(all)?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;

        let directory = self.host_directory(names[0]);
        create_private_directory(&directory).with_context(|| format!("cannot make {directory:?}"))?;
        let files = TlsFiles::in_directory(&directory);
        write_public(&files.authority, &self.trusted)?;
        write(&files.key, key.serialize_pem().as_bytes())?;
        write_public(&files.certificate, certificate.pem().as_bytes())?;
        // This fails if the authority's two files do not belong together.
        DaemonTls::open(&files)?;
        Ok(directory)
    }
}

/// The first name is also a directory's.
pub fn check_names(names: &[&str]) -> Result<()> {
    let first = names.first().context("a host needs a name")?;
    ensure!(*first != AUTHORITY_DIRECTORY, "{first:?} is the authority's directory: give another name first");
    for name in names {
        ensure!(ServerName::try_from(*name).is_ok(), "{name:?} is neither a host name nor an IP address");
    }
    Ok(())
}

/// They follow from the key, so that a later run signs under the same name with no need to parse the certificate.
fn authority_params(key: &KeyPair) -> CertificateParams {
    let hash = digest(&SHA256, key.public_key_raw());
    let mark: String = hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let mut params = params(&format!("Staddle authority {mark}"), MAX_DAYS);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn params(common_name: &str, days: u32) -> CertificateParams {
    let now = date_time_ymd(1970, 1, 1) + Duration::from_secs(UnixTime::now().as_secs());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = now - DAY;
    params.not_after = now + DAY * days;
    params
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    replace_file(path, contents).with_context(|| format!("cannot write {path:?}"))
}

/// Clients of HTTPS need to read a certificate.
fn write_public(path: &Path, contents: &[u8]) -> Result<()> {
    write(path, contents)?;
    fs::set_permissions(path, Permissions::from_mode(0o644))
        .with_context(|| format!("cannot open up {path:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issue(directory: &Path, host: &str) -> TlsFiles {
        let authority = Authority::open_or_create(directory).unwrap();
        TlsFiles::in_directory(&authority.issue(&[host, "10.0.0.1", "::1"], DEFAULT_DAYS).unwrap())
    }

    fn refusal(files: &TlsFiles) -> String {
        format!("{:#}", DaemonTls::open(files).err().unwrap())
    }

    #[test]
    fn a_host_added_later_has_the_same_authority_and_a_private_key() {
        let directory = tempfile::tempdir().unwrap();
        let (first, later) = (issue(directory.path(), "a.example.com"), issue(directory.path(), "b"));
        DaemonTls::open(&TlsFiles { authority: first.authority, ..later.clone() }).unwrap();
        for key in [later.key, directory.path().join(AUTHORITY_DIRECTORY).join(AUTHORITY_KEY)] {
            assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn files_that_do_not_belong_together_are_refused_at_the_start() {
        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [ours, theirs] = [0, 1].map(|index| issue(directories[index].path(), "a"));
        for (files, expected) in [
            (TlsFiles { authority: theirs.authority, ..ours.clone() }, "from another authority"),
            (TlsFiles { key: theirs.key, ..ours.clone() }, "with the certificate"),
            (TlsFiles { certificate: ours.key.clone(), ..ours.clone() }, "holds no certificate"),
            (TlsFiles { key: ours.certificate.clone(), ..ours.clone() }, "its mode is 644"),
            (TlsFiles::in_directory(directories[0].path()), "cannot read the certificate"),
        ] {
            assert!(refusal(&files).contains(expected), "{}", refusal(&files));
        }
    }

    #[test]
    fn an_expired_certificate_and_a_users_are_no_daemons() {
        let directory = tempfile::tempdir().unwrap();
        let files = issue(directory.path(), "a");
        let authority = Authority::open_or_create(directory.path()).unwrap();
        let key = KeyPair::from_pem(&fs::read_to_string(&files.key).unwrap()).unwrap();
        let reissue = |name: &str, year| {
            let mut params = CertificateParams::new([name.to_owned()]).unwrap();
            params.not_after = date_time_ymd(year, 1, 1);
            fs::write(&files.certificate, params.signed_by(&key, &authority.issuer).unwrap().pem()).unwrap();
            refusal(&files)
        };
        assert!(reissue(DAEMON_NAME, 2001).ends_with("has expired"));
        assert!(reissue("alice.example.com", 3001).ends_with("lacks the name daemon.staddle.invalid"));
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_directory() {
        for name in ["", "..", "../up", "/etc", "a b", "*.example.com", AUTHORITY_DIRECTORY] {
            assert!(check_names(&[name]).unwrap_err().to_string().contains(&format!("{name:?}")));
        }
    }
}
