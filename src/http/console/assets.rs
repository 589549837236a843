//! The console's files, which are part of the binary. They hold no data, so they need no login.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::http::Node;

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const IMAGE: &str = "image/svg+xml";

/// Its path, its type and its content.
type Asset = (&'static str, &'static str, &'static str);

macro_rules! asset {
    ($name:literal, $type:expr) => {
        (
            concat!("/console/", $name),
            $type,
            include_str!(concat!("assets/", $name)),
        )
    };
}

const ASSETS: &[Asset] = &[
    ("/", HTML, include_str!("assets/index.html")),
    asset!("icon.svg", IMAGE),
    asset!("charts.css", STYLE),
    asset!("layout.css", STYLE),
    asset!("records.css", STYLE),
    asset!("theme.css", STYLE),
    asset!("widgets.css", STYLE),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("controls.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("panel.js", SCRIPT),
    asset!("payload.js", SCRIPT),
    asset!("samples.js", SCRIPT),
    asset!("view.js", SCRIPT),
    asset!("widgets.js", SCRIPT),
    asset!("pages/group.js", SCRIPT),
    asset!("pages/groups.js", SCRIPT),
    asset!("pages/overview.js", SCRIPT),
    asset!("pages/partitions.js", SCRIPT),
    asset!("pages/record.js", SCRIPT),
    asset!("pages/records.js", SCRIPT),
    asset!("pages/settings.js", SCRIPT),
    asset!("pages/topic.js", SCRIPT),
    asset!("pages/topics.js", SCRIPT),
    asset!("pages/traffic.js", SCRIPT),
];

pub fn routes() -> Router<Node> {
    (ASSETS.iter()).fold(Router::new(), |router, &(path, content_type, content)| {
        router.route(path, get(([(CONTENT_TYPE, content_type)], content)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_script_can_turn_text_into_markup_or_code() {
        let sinks = [
            "HTML",
            "document.write",
            "DOMParser",
            "createContextualFragment",
            "srcdoc",
            "eval(",
            "Function(",
        ];
        for (path, _, content) in ASSETS.iter().filter(|asset| asset.1 == SCRIPT) {
            let code = content
                .lines()
                .filter(|line| !line.trim_start().starts_with(['*', '/']));
            for line in code {
                assert!(
                    !sinks.iter().any(|sink| line.contains(sink)),
                    "{path}: {line}"
                );
            }
        }
    }
}
