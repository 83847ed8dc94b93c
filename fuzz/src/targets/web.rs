//! What Staddle itself parses of an HTTP request: WebHDFS's path and query, and the headers of authentication. The
//! first byte says which.

use staddle_security::spnego::{self, Cookies, Session};

use crate::inputs::{choose, chosen};

const SECRET: &[u8] = b"secret";
const PARTS: [fn(&[u8]) -> bool; 3] =
    [read_request_line, |header| matches!(spnego::decode_header(header), Ok(Some(_))), read_cookie];

pub fn run(input: &[u8]) -> bool {
    let (read, input) = choose(&PARTS, input);
    read(input)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let token = super::tokens::token().to_url_string();
    let lines = [
        format!("GET /webhdfs/v1/a%20b/%C3%A9?op=OPEN&offset=10&length=20&delegation={token}"),
        "PUT /webhdfs/v1/a?op=CREATE&overwrite=true&permission=644&replication=2&blocksize=1048576".into(),
        "PUT /webhdfs/v1/a?op=create&createflag=create,overwrite&createparent=false&user.name=a+b".into(),
        "POST /webhdfs/v1/a?op=APPEND&doas=ann".into(),
        "GET /webhdfs/v1/a?op=GETFILECHECKSUM".into(),
    ];
    let cookie = format!("other=1; {}=\"{}\"", spnego::COOKIE_NAME, Cookies::new(SECRET).sign(&session()));
    let headers = [chosen(1, spnego::encode_header(b"a ticket").as_bytes()), chosen(2, cookie.as_bytes())];
    lines.iter().map(|line| chosen(0, line.as_bytes())).chain(headers).collect()
}

fn session() -> Session {
    Session { user: "ann".into(), principal: Some("ann@REALM".into()), expires_millis: 1 }
}

fn read_request_line(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.split_once(' ').is_some_and(|(method, target)| staddle_webhdfs::check_query(method, target).is_ok())
}

fn read_cookie(header: &[u8]) -> bool {
    let found = Cookies::new(SECRET).verify(header, 0);
    assert!(found.as_ref().is_none_or(|found| *found == session()), "a cookie was forged");
    found.is_some()
}
