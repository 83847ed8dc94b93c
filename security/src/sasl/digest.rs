//! DIGEST-MD5's handshake, in which each side shows that it knows a password. Names and passwords are ASCII in
//! Hadoop, so the RFC's conversion to Latin-1 never applies.

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::{
    Agreed, MAX_BUFFER_BYTES, Qop,
    SaslError::{self, Malformed},
    choose,
    digest_layer::{self, Cipher, Role},
    directives::{Directives, quote},
    encode,
};

/// A nonce is used once.
const NONCE_COUNT: &str = "00000001";

pub(super) fn md5(parts: &[&[u8]]) -> [u8; 16] {
    parts.iter().fold(Md5::new(), |hash, part| hash.chain_update(part)).finalize().into()
}

fn hex(hash: [u8; 16]) -> String {
    format!("{:032x}", u128::from_be_bytes(hash))
}

fn fresh_nonce() -> String {
    encode(&rand::random::<[u8; 30]>())
}

fn word(qop: Qop) -> &'static str {
    match qop {
        Qop::Authentication => "auth",
        Qop::Integrity => "auth-int",
        Qop::Privacy => "auth-conf",
    }
}

/// The protections that a message names. One that names none means authentication alone.
fn qops_in(message: &Directives<'_>) -> Result<Vec<Qop>, SaslError> {
    let words = message.get("qop")?.unwrap_or(word(Qop::Authentication)).split(',');
    Ok(words.filter_map(|text| Qop::ALL.into_iter().find(|qop| word(*qop) == text.trim())).collect())
}

/// What the two sides have settled, apart from the password.
struct Terms {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
    authorization_id: Option<String>,
    qop: Qop,
    cipher: Option<Cipher>,
    their_buffer_bytes: usize,
}

fn cipher_in(message: &Directives<'_>, qop: Qop) -> Result<Option<Cipher>, SaslError> {
    let names = message.get("cipher")?.unwrap_or_default();
    let named =
        Cipher::ALL.into_iter().find(|cipher| names.split(',').any(|name| name.trim() == cipher.name()));
    (qop == Qop::Privacy).then(|| named.ok_or(SaslError::NoCommonCipher)).transpose()
}

fn buffer_bytes_in(message: &Directives<'_>) -> Result<usize, SaslError> {
    message
        .get("maxbuf")?
        .map_or(Ok(MAX_BUFFER_BYTES), str::parse)
        .map_err(|_| Malformed("maxbuf is no number"))
}

impl Terms {
    /// The RFC's H(A1), from which both proofs and all keys come.
    fn secret(&self, password: &[u8]) -> [u8; 16] {
        let account = md5(&[self.user.as_bytes(), b":", self.realm.as_bytes(), b":", password]);
        let identity = self.authorization_id.as_ref().map(|id| format!(":{id}")).unwrap_or_default();
        md5(&[&account, format!(":{}:{}{identity}", self.nonce, self.client_nonce).as_bytes()])
    }

    fn proof(&self, secret: [u8; 16], by: Role) -> String {
        let Self { nonce, client_nonce, uri, qop, .. } = self;
        let method = if by == Role::Client { "AUTHENTICATE" } else { "" };
        let layer = if *qop == Qop::Authentication { "" } else { ":00000000000000000000000000000000" };
        let request = hex(md5(&[format!("{method}:{uri}{layer}").as_bytes()]));
        let text = format!("{}:{nonce}:{NONCE_COUNT}:{client_nonce}:{}:{request}", hex(secret), word(*qop));
        hex(md5(&[text.as_bytes()]))
    }

    /// Checks the other side's proof.
    fn conclude(&self, secret: [u8; 16], role: Role, their_proof: &str) -> Result<Agreed, SaslError> {
        if !bool::from(self.proof(secret, role.other()).as_bytes().ct_eq(their_proof.as_bytes())) {
            return Err(SaslError::WrongPassword);
        }
        let layer = || digest_layer::new(secret, role, self.cipher, self.their_buffer_bytes);
        Ok(Agreed { qop: self.qop, layer: (self.qop != Qop::Authentication).then(layer) })
    }
}

pub struct DigestServer {
    realm: String,
    uri: String,
    nonce: String,
    offered: Vec<Qop>,
}

impl DigestServer {
    pub fn new(protocol: &str, server_name: &str, offered: &[Qop]) -> Self {
        let uri = format!("{protocol}/{server_name}");
        Self { realm: server_name.into(), uri, nonce: fresh_nonce(), offered: offered.into() }
    }

    pub fn challenge(&self) -> Vec<u8> {
        let (realm, nonce) = (quote(&self.realm), quote(&self.nonce));
        let qops = quote(&Vec::from_iter(self.offered.iter().copied().map(word)).join(","));
        let ciphers = match self.offered.contains(&Qop::Privacy) {
            true => format!("cipher={},", quote(&Cipher::ALL.map(Cipher::name).join(","))),
            false => String::new(),
        };
        format!("realm={realm},nonce={nonce},qop={qops},charset=utf-8,{ciphers}algorithm=md5-sess").into()
    }

    /// Reads who the client says it is, so that their password can be looked up.
    pub fn receive(self, response: &[u8]) -> Result<DigestClaim, SaslError> {
        let response = Directives::parse(response)?;
        let user = response.require("username", "it names no user")?;
        let uri = response.require("digest-uri", "it has no digest-uri")?;
        if response.get("nonce")? != Some(&*self.nonce) || response.get("nc")? != Some(NONCE_COUNT) {
            return Err(Malformed("it answers another challenge"));
        }
        if response.get("realm")? != Some(&*self.realm) || !uri.eq_ignore_ascii_case(&self.uri) {
            return Err(Malformed("it is meant for another service"));
        }
        let authorization_id = response.get("authzid")?;
        if authorization_id.is_some_and(|id| id != user) {
            return Err(SaslError::OtherIdentity);
        }
        let qop = choose(&self.offered, &qops_in(&response)?)?;
        let terms = Terms {
            user: user.into(),
            realm: self.realm,
            nonce: self.nonce,
            client_nonce: response.require("cnonce", "it has no cnonce")?.into(),
            uri: uri.into(),
            authorization_id: authorization_id.map(str::to_owned),
            qop,
            cipher: cipher_in(&response, qop)?,
            their_buffer_bytes: buffer_bytes_in(&response)?,
        };
        Ok(DigestClaim { terms, proof: response.require("response", "it has no response")?.into() })
    }
}

/// A client's response, which is yet to be checked.
pub struct DigestClaim {
    terms: Terms,
    proof: String,
}

impl DigestClaim {
    pub fn user(&self) -> &str {
        &self.terms.user
    }

    /// Also returns the last message, which proves the server to the client.
    pub fn verify(self, password: &[u8]) -> Result<(Vec<u8>, Agreed), SaslError> {
        let secret = self.terms.secret(password);
        let agreed = self.terms.conclude(secret, Role::Server, &self.proof)?;
        Ok((format!("rspauth={}", self.terms.proof(secret, Role::Server)).into(), agreed))
    }
}

pub struct DigestClient {
    user: String,
    password: Vec<u8>,
    uri: String,
    nonce: String,
    wanted: Vec<Qop>,
}

impl DigestClient {
    /// It takes the first of `wanted` that the server offers.
    pub fn new(user: &str, password: &[u8], protocol: &str, server_name: &str, wanted: &[Qop]) -> Self {
        let uri = format!("{protocol}/{server_name}");
        Self {
            user: user.into(),
            password: password.into(),
            uri,
            nonce: fresh_nonce(),
            wanted: wanted.into(),
        }
    }

    pub fn respond(self, challenge: &[u8]) -> Result<(Vec<u8>, DigestProof), SaslError> {
        let challenge = Directives::parse(challenge)?;
        if challenge.get("algorithm")? != Some("md5-sess") {
            return Err(Malformed("its algorithm is not md5-sess"));
        }
        let qop = choose(&self.wanted, &qops_in(&challenge)?)?;
        let terms = Terms {
            user: self.user,
            realm: challenge.get("realm")?.unwrap_or_default().into(),
            nonce: challenge.require("nonce", "it has no nonce")?.into(),
            client_nonce: self.nonce,
            uri: self.uri,
            authorization_id: None,
            qop,
            cipher: cipher_in(&challenge, qop)?,
            their_buffer_bytes: buffer_bytes_in(&challenge)?,
        };
        let secret = terms.secret(&self.password);
        let [user, realm, nonce, client_nonce, uri] =
            [&terms.user, &terms.realm, &terms.nonce, &terms.client_nonce, &terms.uri]
                .map(|text| quote(text));
        let cipher = terms.cipher.map(|cipher| format!(",cipher={}", cipher.name())).unwrap_or_default();
        let response = format!(
            "charset=utf-8,username={user},realm={realm},nonce={nonce},nc={NONCE_COUNT},cnonce={client_nonce},\
            digest-uri={uri},response={},qop={}{cipher}",
            terms.proof(secret, Role::Client),
            word(qop),
        );
        Ok((response.into(), DigestProof { terms, secret }))
    }
}

/// A client that waits for the server to prove itself.
pub struct DigestProof {
    terms: Terms,
    secret: [u8; 16],
}

impl DigestProof {
    pub fn qop(&self) -> Qop {
        self.terms.qop
    }

    pub fn verify(self, message: &[u8]) -> Result<Agreed, SaslError> {
        let message = Directives::parse(message)?;
        self.terms.conclude(self.secret, Role::Client, message.require("rspauth", "it has no rspauth")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sasl::Layer;

    fn server(offered: &[Qop]) -> DigestServer {
        DigestServer::new("hdfs", "0", offered)
    }

    fn client(wanted: &[Qop]) -> DigestClient {
        DigestClient::new("a \"b\", \\c", b"secret", "hdfs", "0", wanted)
    }

    /// The client's and the server's.
    fn layers(qop: Qop, ciphers: &str) -> (Layer, Layer) {
        let server = server(&Qop::ALL);
        let challenge = String::from_utf8(server.challenge()).unwrap().replace("3des,rc4", ciphers);
        let (response, proof) = client(&[qop]).respond(challenge.as_bytes()).unwrap();
        let claim = server.receive(&response).unwrap();
        assert_eq!(claim.user(), "a \"b\", \\c");
        let (last, agreed) = claim.verify(b"secret").unwrap();
        assert_eq!(agreed.qop, qop);
        (proof.verify(&last).unwrap().layer.unwrap(), agreed.layer.unwrap())
    }

    const LAYERS: [(Qop, &str); 3] = [(Qop::Integrity, ""), (Qop::Privacy, "3des"), (Qop::Privacy, "rc4")];

    fn wrapped(layer: &mut Layer, plain: &[u8]) -> Vec<u8> {
        let mut token = vec![7];
        layer.wrapper.wrap(plain, &mut token).unwrap();
        token.split_off(1)
    }

    #[test]
    fn the_example_of_rfc_2831_holds() {
        let host = "elwood.innosoft.com";
        let wanted = [Qop::Authentication];
        let server =
            DigestServer { nonce: "OA6MG9tEQGm2hh".into(), ..DigestServer::new("imap", host, &wanted) };
        let client = DigestClient::new("chris", b"secret", "imap", host, &wanted);
        let client = DigestClient { nonce: "OA6MHXh6VqTrRk".into(), ..client };
        let (response, proof) = client.respond(&server.challenge()).unwrap();
        assert!(str::from_utf8(&response).unwrap().contains("response=d388dad90d4bbd760a152321f2143af7"));
        let (last, _) = server.receive(&response).unwrap().verify(b"secret").unwrap();
        assert_eq!(last, b"rspauth=ea40f60335c427b5527b84dbabcdfffd");
        assert!(proof.verify(&last).unwrap().layer.is_none());
    }

    #[test]
    fn messages_of_any_length_cross_each_layer_both_ways() {
        for (qop, cipher) in LAYERS {
            let (mut sender, mut receiver) = layers(qop, cipher);
            for length in (0..40).chain([sender.wrapper.max_bytes()]) {
                let plain = vec![b'x'; length];
                let (token, mut received) = (wrapped(&mut sender, &plain), vec![7]);
                assert!(token.len() <= MAX_BUFFER_BYTES);
                assert!(length < 8 || token.starts_with(&plain) == (qop == Qop::Integrity));
                receiver.unwrapper.unwrap(&token, &mut received).unwrap();
                assert_eq!(received[1..], plain);
                std::mem::swap(&mut sender, &mut receiver);
            }
        }
    }

    #[test]
    fn a_changed_cut_repeated_or_reflected_token_is_refused() {
        for (qop, cipher) in LAYERS {
            let refuses = |layer: &mut Layer, token: &[u8]| {
                let mut out = Vec::new();
                assert_eq!(layer.unwrapper.unwrap(token, &mut out), Err(SaslError::Tampered));
                assert!(out.is_empty());
            };
            for at in 0..21 {
                let (mut client, mut server) = layers(qop, cipher);
                let mut token = wrapped(&mut client, b"hello");
                refuses(&mut layers(qop, cipher).1, &token[..at]);
                token[at] ^= 1;
                refuses(&mut server, &token);
            }
            let (mut client, mut server) = layers(qop, cipher);
            let token = wrapped(&mut client, b"hello");
            server.unwrapper.unwrap(&token, &mut Vec::new()).unwrap();
            refuses(&mut server, &token);
            refuses(&mut client, &token);
        }
    }

    #[test]
    fn neither_side_gets_by_without_the_password() {
        let server = server(&Qop::ALL);
        let (response, proof) = client(&Qop::ALL).respond(&server.challenge()).unwrap();
        assert_eq!(server.receive(&response).unwrap().verify(b"other").err(), Some(SaslError::WrongPassword));
        let reflected =
            format!("rspauth={}", Directives::parse(&response).unwrap().get("response").unwrap().unwrap());
        assert_eq!(proof.verify(reflected.as_bytes()).err(), Some(SaslError::WrongPassword));
    }

    #[test]
    fn a_response_must_keep_to_its_challenge() {
        let downgraded =
            SaslError::NoCommonProtection { ours: vec![Qop::Privacy], theirs: vec![Qop::Authentication] };
        for (from, to, error) in [
            ("qop=auth-conf", "qop=auth", downgraded),
            ("cipher=3des", "cipher=rc4-40", SaslError::NoCommonCipher),
            (",nonce=\"", ",nonce=\"x", Malformed("it answers another challenge")),
            ("nc=00000001", "nc=00000002", Malformed("it answers another challenge")),
            ("hdfs/0", "hdfs/1", Malformed("it is meant for another service")),
            ("charset=utf-8", "username=root", Malformed("a directive comes twice")),
            ("charset=utf-8", "authzid=root", SaslError::OtherIdentity),
            ("cipher=3des", "cipher=\"3des", Malformed("a quote is not closed")),
        ] {
            let server = server(&[Qop::Privacy]);
            let (response, _) = client(&[Qop::Privacy]).respond(&server.challenge()).unwrap();
            let response = String::from_utf8(response).unwrap().replace(from, to);
            assert_eq!(server.receive(response.as_bytes()).err(), Some(error), "{to}");
        }
    }

    #[test]
    fn a_client_takes_no_less_than_it_wants() {
        let challenge = server(&[Qop::Authentication, Qop::Integrity]).challenge();
        let error = client(&[Qop::Privacy]).respond(&challenge).err().unwrap().to_string();
        assert_eq!(
            error,
            "no protection in common: this side has privacy, and the other authentication,integrity"
        );
    }
}
