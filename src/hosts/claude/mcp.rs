//! The courier as Claude Code starts it: an MCP server on stdio.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use nix::unistd::getppid;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use super::{Claude, inbox::Inbox, marks::Ticket, registry};
use crate::{
    agent::tools::{Caller, Tool},
    error::{Doing, Error, Result},
    hosts::{self, Conversation, Host, Link, Live},
    task::{Store, Task},
    wait::bell,
};

struct Server {
    store: Store,
    client: i32,
    closed: AtomicBool,
}

pub fn start(store: Store) -> Result<Arc<dyn Link>> {
    let server = Arc::new(Server { store, client: getppid().as_raw(), closed: AtomicBool::new(false) });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().doing("start the MCP server")?;
    let serving = Arc::clone(&server);
    thread::spawn(move || {
        runtime.block_on(async {
            if let Ok(service) = Arc::clone(&serving).serve(rmcp::transport::stdio()).await {
                let _ = service.waiting().await;
            }
        });
        serving.closed.store(true, Ordering::SeqCst);
        bell::ring();
    });
    Ok(server)
}

impl Server {
    fn call(&self, name: &str, input: &Value, call_id: Option<&str>) -> Result<String> {
        let tool = Tool::named(name).ok_or_else(|| Error::usage(format!("there is no tool {name}")))?;
        let unvouched = || {
            Error::refused(
                "no_ticket",
                "delay's hooks did not see this call, so it can't be tied to a session; run `delay doctor`",
            )
        };
        let ticket = call_id.and_then(|id| Ticket::take(&Claude.home(), id)).ok_or_else(unvouched)?;
        let environment = hosts::environment(Some(&ticket.session), &[])?;
        let approved = ticket.input["command"] == input["command"];
        hosts::call_tool(
            &self.store,
            tool,
            &Caller { session: ticket.session, dir: ticket.dir, environment, woken_by: ticket.woken_by, approved },
            input,
        )
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("delay", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // Loaded up front, or a woken turn would spend a model request on finding them.
        let describe = |tool: Tool| json!({ "name": tool.name(), "description": tool.description(), "inputSchema": tool.schema(), "_meta": { "anthropic/alwaysLoad": true } });
        let tools = serde_json::from_value(json!(Tool::ALL.map(describe)))
            .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call_id = context.meta.get("claudecode/toolUseId").and_then(Value::as_str);
        Ok(CallToolResponse::Complete(
            match self.call(&request.name, &Value::Object(request.arguments.unwrap_or_default()), call_id) {
                Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Err(error) => CallToolResult::error(vec![ContentBlock::text(error.message)]),
            },
        ))
    }
}

impl Link for Server {
    fn is_open(&self) -> bool {
        // A client that exits need not close our stdin.
        !self.closed.load(Ordering::SeqCst) && getppid().as_raw() == self.client
    }

    fn name(&self) -> String {
        self.client.to_string()
    }

    /// Claude Code lists its own sessions, and its pauses need nothing of a courier.
    fn sessions(&self) -> Vec<Live> {
        Vec::new()
    }

    fn conversation(self: Arc<Self>, task: &Task) -> Option<Box<dyn Conversation + Send>> {
        // Asked each time, since `/clear` gives the same process another session.
        let live = registry::client(&Claude.home(), self.client)?.live()?;
        (task.target.session() == Some(&live.session)).then(|| Box::new(Inbox::new(&self.store, &live.session)) as _)
    }
}
