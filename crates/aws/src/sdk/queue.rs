//! The interruption queue.

use super::{Reply, Sdk, text};

const LONG_POLL_SECONDS: i32 = 20;
const VISIBILITY_SECONDS: i32 = 20;

pub(crate) struct Received {
    pub body: String,
    pub receipt: String,
}

impl Sdk {
    pub(crate) async fn queue_url(&self, name: &str) -> Reply<String> {
        Ok(text(self.read("sqs:GetQueueUrl", self.sqs.get_queue_url().queue_name(name).send()).await?.queue_url))
    }

    /// A write, since it hides the messages from whoever else reads the queue.
    pub(crate) async fn receive(&self, url: &str) -> Reply<Vec<Received>> {
        let request = (self.sqs.receive_message().queue_url(url).max_number_of_messages(10))
            .wait_time_seconds(LONG_POLL_SECONDS)
            .visibility_timeout(VISIBILITY_SECONDS);
        let messages = self.write("sqs:ReceiveMessage", request.send()).await?.messages.unwrap_or_default();
        Ok(messages.into_iter().map(|it| Received { body: text(it.body), receipt: text(it.receipt_handle) }).collect())
    }

    pub(crate) async fn delete_message(&self, url: &str, receipt: &str) -> Reply<()> {
        let request = self.sqs.delete_message().queue_url(url).receipt_handle(receipt);
        self.write("sqs:DeleteMessage", request.send()).await.map(drop)
    }
}
