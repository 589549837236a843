//! Keeps other sites' pages from using a browser to reach the port.
//!
//! A browser sits inside the firewall and repeats its user's login. So a request must be addressed
//! to a name of this node, which stops DNS rebinding, and must not come from another site's page.
//! No reply has a CORS header.

use std::net::{Ipv4Addr, Ipv6Addr};

use axum::http::header::{ACCEPT_LANGUAGE, HOST, ORIGIN, USER_AGENT};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};

use super::Rejection;

/// The console's page. It holds nothing of the cluster, and other sites may link to it.
const FRONT_PAGE: &str = "/";
/// Where even a GET has effects: it takes records from a consumer instance.
const CONSUMERS: &str = "/consumers/";

const PROTECTIVE_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The names that the node answers to, besides addresses and `localhost`.
#[derive(Debug, Default)]
pub struct Hosts(Vec<String>);

impl Hosts {
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().map(|name| canonical(&name)).collect())
    }

    fn include(&self, authority: &str) -> bool {
        if let Some((address, _)) = authority
            .strip_prefix('[')
            .and_then(|it| it.split_once(']'))
        {
            return address.parse::<Ipv6Addr>().is_ok();
        }
        let name = canonical(
            authority
                .split_once(':')
                .map_or(authority, |(name, _)| name),
        );
        name.parse::<Ipv4Addr>().is_ok() || name == "localhost" || self.0.contains(&name)
    }
}

fn canonical(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

/// Under TLS any name will do: the browser has held it against the node's certificate.
pub(super) fn check<B>(
    request: &Request<B>,
    hosts: &Hosts,
    is_encrypted: bool,
) -> Result<(), Rejection> {
    let refuse = |message: String| Err(Rejection::new(StatusCode::FORBIDDEN, message));
    // Every browser sends one.
    if let Some(host) = text(request.headers(), HOST.as_str())
        && !is_encrypted
        && !hosts.include(host)
    {
        return refuse(format!(
            "this node does not answer to {host:?}; use its address, or start it with --http-host \
             and that name"
        ));
    }
    let is_link = request.method() == Method::GET && request.uri().path() == FRONT_PAGE;
    if may_be_from_another_site(request) && !is_link {
        return refuse("this node takes no requests from other sites' pages".to_owned());
    }
    Ok(())
}

fn may_be_from_another_site<B>(request: &Request<B>) -> bool {
    let header = |name| text(request.headers(), name);
    // It holds even behind a proxy that rewrites `Host`. Another port of this host is `same-site`.
    if let Some(site) = header("sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    if let Some(origin) = header(ORIGIN.as_str()) {
        let both = origin.split_once("://").zip(header(HOST.as_str()));
        return !both.is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host));
    }
    // Over plain HTTP a browser sends neither with a GET, such as that of an image.
    let is_browser = header(USER_AGENT.as_str()).is_some_and(|it| it.starts_with("Mozilla/"))
        && request.headers().contains_key(ACCEPT_LANGUAGE);
    is_browser && request.uri().path().starts_with(CONSUMERS)
}

/// A value that is not text is there all the same, and matches nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().unwrap_or("\u{fffd}"))
}

/// Adds the headers that a reply does not set for itself.
pub(super) fn protect(headers: &mut HeaderMap) {
    for (name, value) in PROTECTIVE_HEADERS {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(line: &str, headers: &[(&str, &str)], is_encrypted: bool) -> bool {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in headers {
            request = request.header(*name, value.as_bytes());
        }
        let hosts = Hosts::new(["Broker.example.com".to_owned()]);
        check(&request.body(()).unwrap(), &hosts, is_encrypted).is_ok()
    }

    #[test]
    fn a_plain_request_must_be_addressed_to_this_node() {
        for host in [
            "192.0.2.1:9644",
            "[::1]:80",
            "[::1]",
            "LOCALHOST:1",
            "broker.example.COM.:1",
        ] {
            assert!(passes("GET /", &[("host", host)], false), "{host}");
        }
        for host in [
            "other.example",
            "localhost.other.example",
            "127.0.0.1.other.example",
            "[a]",
            "",
            "é",
        ] {
            assert!(!passes("GET /", &[("host", host)], false), "{host}");
            assert!(passes("GET /", &[("host", host)], true), "{host}");
        }
        assert!(passes("GET /", &[], false));
    }

    #[test]
    fn another_site_may_link_to_the_console_and_do_nothing_else() {
        let host = ("host", "localhost:9644");
        for foreign in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "http://other.example"),
            ("origin", "http://localhost:8080"),
            ("origin", "null"),
        ] {
            assert!(passes("GET /?a=b", &[host, foreign], false), "{foreign:?}");
            for line in [
                "POST /",
                "GET /metrics",
                "POST /topics/a",
                "OPTIONS /topics/a",
            ] {
                assert!(!passes(line, &[host, foreign], true), "{line} {foreign:?}");
            }
        }
        for own in [
            ("sec-fetch-site", "same-origin"),
            ("sec-fetch-site", "none"),
            ("origin", "http://localhost:9644"),
        ] {
            assert!(passes("POST /topics/a", &[host, own], false), "{own:?}");
        }
    }

    #[test]
    fn a_browser_that_does_not_say_where_it_comes_from_takes_no_records() {
        let browser = [("user-agent", "Mozilla/5.0"), ("accept-language", "en")];
        let records = "GET /consumers/g/instances/i/records";
        assert!(!passes(records, &browser, false));
        assert!(passes("GET /console/topics", &browser, false));
        // PowerShell calls itself Mozilla too.
        assert!(passes(records, &browser[..1], false));
    }
}
