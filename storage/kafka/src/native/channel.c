/* Sends any Kafka request over a connection that librdkafka opens, secures and logs in.
 *
 * Its public header has no such call, so this file uses its inner ones. The compiler checks them, and the workspace
 * pins the release. A channel is what librdkafka calls a logical broker: a thread and a socket for one address. */

#include "rdkafka_int.h"
#include "rdkafka_broker.h"

/* The first fields of `Call` in mod.rs. Both functions run on the channel's thread. */
typedef struct call {
    int16_t key, version_min, version_max;
    /* Gives all of the request that follows the client id. */
    const void *(*encode)(struct call *, int16_t version, size_t *size);
    /* Runs once, and last. It gets either an error, or a reply to pass to stoplog_reply_free. */
    void (*finish)(struct call *, int error, const char *reason, int connection, rd_kafka_buf_t *reply,
                   const void *body, size_t size);
} call_t;

/* After each login librdkafka would list the brokers and start a thread for every one, unless it is doing so already. */
void stoplog_discover_nothing(rd_kafka_t *client) {
    mtx_lock(&client->rk_metadata_cache.rkmc_full_lock);
    client->rk_metadata_cache.rkmc_full_brokers_sent++;
    mtx_unlock(&client->rk_metadata_cache.rkmc_full_lock);
}

rd_kafka_broker_t *stoplog_channel_new(rd_kafka_t *client) {
    return rd_kafka_broker_add_logical(client, "stoplog");
}

void stoplog_channel_point(rd_kafka_broker_t *channel, const char *address) {
    rd_kafka_broker_lock(channel);
    rd_strlcpy(channel->rkb_nodename, address, sizeof(channel->rkb_nodename));
    channel->rkb_nodename_epoch++;
    rd_kafka_broker_unlock(channel);
    rd_kafka_broker_schedule_connection(channel);
}

void stoplog_channel_free(rd_kafka_broker_t *channel) {
    rd_kafka_broker_destroy(channel);
}

void stoplog_reply_free(rd_kafka_buf_t *reply) {
    rd_kafka_buf_destroy(reply);
}

/* Runs once the channel is connected, which is when the broker's versions are known. */
static rd_kafka_resp_err_t write_request(rd_kafka_broker_t *channel, rd_kafka_buf_t *request, void *opaque) {
    call_t *call = opaque;
    size_t size = 0;
    int16_t version =
        rd_kafka_broker_ApiVersion_supported(channel, call->key, call->version_min, call->version_max, NULL);
    const void *body = version < 0 ? NULL : call->encode(call, version, &size);
    if (!body)
        return RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
    rd_kafka_buf_write(request, body, size);
    rd_kafka_buf_ApiVersion_set(request, version, 0);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void hand_over(rd_kafka_t *client, rd_kafka_broker_t *channel, rd_kafka_resp_err_t error,
                      rd_kafka_buf_t *reply, rd_kafka_buf_t *request, void *opaque) {
    call_t *call = opaque;
    if (error) {
        const char *reason = channel->rkb_last_err.err == error ? channel->rkb_last_err.errstr : rd_kafka_err2str(error);
        call->finish(call, error, reason, 0, NULL, NULL, 0);
        return;
    }
    /* The reply may outlive its client, which cannot close while anything refers to one of its channels. */
    rd_kafka_buf_keep(reply);
    reply->rkbuf_rkb = NULL;
    rd_kafka_broker_destroy(channel);

    size_t size = rd_slice_remains(&reply->rkbuf_reader);
    const void *body = size ? rd_slice_ensure_contig(&reply->rkbuf_reader, size) : NULL;
    call->finish(call, 0, NULL, request->rkbuf_connid, reply, body, body ? size : 0);
}

/* A timeout of 0 stands for `socket.timeout.ms`. The request is never sent twice. */
void stoplog_channel_send(rd_kafka_broker_t *channel, call_t *call, int timeout_millis) {
    rd_kafka_buf_t *request = rd_kafka_buf_new_request(channel, call->key, 1, 0);
    request->rkbuf_max_retries = RD_KAFKA_REQUEST_NO_RETRIES;
    if (timeout_millis)
        request->rkbuf_rel_timeout = timeout_millis;
    rd_kafka_buf_set_maker(request, write_request, call, NULL);
    rd_kafka_broker_buf_enq_replyq(channel, request, RD_KAFKA_NO_REPLYQ, hand_over, call);
}
