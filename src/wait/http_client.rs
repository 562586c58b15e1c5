//! Sets up an HTTP client as the waiter's own environment asks: its proxy, and whom it trusts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ureq::{
    Agent, Proxy,
    tls::{Certificate, RootCerts, TlsConfig},
};

use super::tcp;
use crate::sys::child::Supervisor;

/// Whose certificate will do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    #[default]
    Verified,
    Anyone,
}

fn variable(supervisor: &dyn Supervisor, names: &[&str]) -> Option<String> {
    names
        .iter()
        .find_map(|name| supervisor.variable(name).filter(|value| !value.is_empty()))
}

/// Those that the environment names, or else the system's. An empty container has none, and gets Mozilla's.
fn roots(supervisor: &dyn Supervisor) -> Result<RootCerts, String> {
    let file = variable(supervisor, &["SSL_CERT_FILE"]).map(|path| supervisor.dir().join(path));
    let folder = variable(supervisor, &["SSL_CERT_DIR"]).map(|path| supervisor.dir().join(path));
    let is_named = file.is_some() || folder.is_some();
    let loaded = if is_named {
        rustls_native_certs::load_certs_from_paths(file.as_deref(), folder.as_deref())
    } else {
        rustls_native_certs::load_native_certs()
    };
    match loaded.certs.is_empty() {
        true if is_named => {
            Err("no certificate could be read from SSL_CERT_FILE or SSL_CERT_DIR".into())
        }
        true => Ok(RootCerts::WebPki),
        false => Ok(loaded
            .certs
            .iter()
            .map(|der| Certificate::from_der(der).to_owned())
            .into()),
    }
}

fn is_spared_the_proxy(host: &str, supervisor: &dyn Supervisor) -> bool {
    let host = host.to_lowercase();
    let spared = variable(supervisor, &["no_proxy", "NO_PROXY"])
        .unwrap_or_default()
        .to_lowercase();
    let covers = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    tcp::is_loopback(&host) || spared.split(',').any(covers)
}

fn proxy(url: &str, host: &str, supervisor: &dyn Supervisor) -> Result<Option<Proxy>, String> {
    let names = if url.starts_with("https") {
        ["https_proxy", "HTTPS_PROXY"]
    } else {
        ["http_proxy", "HTTP_PROXY"]
    };
    let address = variable(supervisor, &names).filter(|_| !is_spared_the_proxy(host, supervisor));
    address
        .map(|address| {
            Proxy::new(&address)
                .map_err(|_| format!("{} names no proxy that can be used", names[0]))
        })
        .transpose()
}

pub fn for_url(
    url: &str,
    host: &str,
    trust: Trust,
    supervisor: &dyn Supervisor,
) -> Result<Agent, String> {
    #[expect(
        deprecated,
        reason = "the other provider needs CMake to build, and adds megabytes to every start"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    if trust == Trust::Anyone {
        tls = tls.disable_verification(true);
    } else if url.starts_with("https") {
        // Reading them takes longer than a whole plain request.
        tls = tls.root_certs(roots(supervisor)?);
    }
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy(url, host, supervisor)?)
        .user_agent(concat!("delay/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        // A connection that is kept says nothing of a server that has stopped taking new ones.
        .max_idle_connections(0)
        .input_buffer_size(64 * 1024)
        .output_buffer_size(32 * 1024);
    Ok(config.build().into())
}
