//! GSSAPI's handshake: Kerberos tokens until both sides are satisfied, then the server's signed offer of protections and
//! the client's signed choice. Its steps block.

use super::{Agreed, Layer, MAX_BUFFER_BYTES, Qop, SaslError, choose};
use crate::gss::{Acceptor, Context, Credential};

pub enum Step<Next, End> {
    /// Send this, and give the answer to the next step.
    More(Vec<u8>, Next),
    Done(End),
}

fn bit(qop: Qop) -> u8 {
    match qop {
        Qop::Authentication => 1,
        Qop::Integrity => 2,
        Qop::Privacy => 4,
    }
}

/// An offer or a choice.
struct Terms {
    /// From the strongest down.
    qops: Vec<Qop>,
    buffer_bytes: usize,
    authorization_id: Vec<u8>,
}

impl Terms {
    fn sign(context: &mut Context, qops: &[Qop]) -> Result<Vec<u8>, SaslError> {
        let has_layer = qops.iter().any(|qop| *qop != Qop::Authentication);
        let mut message = (if has_layer { MAX_BUFFER_BYTES as u32 } else { 0 }).to_be_bytes();
        message[0] = qops.iter().fold(0, |bits, qop| bits | bit(*qop));
        let mut token = Vec::new();
        context.wrap(false, &message, &mut token)?;
        Ok(token)
    }

    fn read(context: &mut Context, token: &[u8]) -> Result<Self, SaslError> {
        let mut message = Vec::new();
        context.unwrap(false, token, &mut message)?;
        let [bits, high, middle, low, ref authorization_id @ ..] = message[..] else {
            return Err(SaslError::Malformed("its list of protections is cut short"));
        };
        Ok(Self {
            qops: Qop::ALL.into_iter().rev().filter(|qop| bits & bit(*qop) != 0).collect(),
            buffer_bytes: u32::from_be_bytes([0, high, middle, low]) as usize,
            authorization_id: authorization_id.into(),
        })
    }

    fn agree(&self, qop: Qop, context: Context) -> Agreed {
        let layer = || Layer::kerberos(context, qop == Qop::Privacy, self.buffer_bytes);
        Agreed { qop, layer: (qop != Qop::Authentication).then(layer) }
    }
}

pub struct KerberosServer {
    context: Context,
    /// From the strongest down, since the Go client answers with the whole offer and means the strongest.
    offered: Vec<Qop>,
    has_offered: bool,
}

impl KerberosServer {
    pub fn new(acceptor: &Acceptor, offered: &[Qop]) -> Self {
        let offered = Qop::ALL.into_iter().rev().filter(|qop| offered.contains(qop)).collect();
        Self { context: acceptor.accept_bare(), offered, has_offered: false }
    }

    /// Ends with the client's principal.
    pub fn step(mut self, response: &[u8]) -> Result<Step<Self, (String, Agreed)>, SaslError> {
        if self.has_offered {
            let (choice, principal) = (Terms::read(&mut self.context, response)?, self.context.client()?);
            if !choice.authorization_id.is_empty() && choice.authorization_id != principal.as_bytes() {
                return Err(SaslError::OtherIdentity);
            }
            let agreed = choice.agree(choose(&self.offered, &choice.qops)?, self.context);
            return Ok(Step::Done((principal, agreed)));
        }
        if !self.context.is_established() {
            let token = self.context.step(response)?;
            // A client that does not ask the server to prove itself gets the offer at once.
            if !token.is_empty() || !self.context.is_established() {
                return Ok(Step::More(token, self));
            }
        }
        self.has_offered = true;
        Ok(Step::More(Terms::sign(&mut self.context, &self.offered)?, self))
    }
}

pub struct KerberosClient {
    context: Context,
    wanted: Vec<Qop>,
}

impl KerberosClient {
    /// Returns the first token too. It takes the first of `wanted` that the server offers.
    pub fn start(
        credential: &Credential,
        server_principal: &str,
        wanted: &[Qop],
    ) -> Result<(Vec<u8>, Self), SaslError> {
        let mut context = credential.initiate(server_principal)?;
        Ok((context.step(&[])?, Self { context, wanted: wanted.into() }))
    }

    /// Ends with a last token to send.
    pub fn step(mut self, challenge: &[u8]) -> Result<Step<Self, (Vec<u8>, Agreed)>, SaslError> {
        if !self.context.is_established() {
            return Ok(Step::More(self.context.step(challenge)?, self));
        }
        let offer = Terms::read(&mut self.context, challenge)?;
        let qop = choose(&self.wanted, &offer.qops)?;
        let choice = Terms::sign(&mut self.context, &[qop])?;
        Ok(Step::Done((choice, offer.agree(qop, self.context))))
    }
}
