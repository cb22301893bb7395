/* daemon/base/libnats.h: the functions of libnats that we call. See library.h. */
#pragma once

#include <nats/nats.h>

#include "daemon/base/library.h"

#define LIBNATS_FUNCTIONS(F)                       \
	F(jsConsumerConfig_Init)                   \
	F(jsConsumerInfo_Destroy)                  \
	F(jsCtx_Destroy)                           \
	F(jsMsgMetaData_Destroy)                   \
	F(jsStreamConfig_Init)                     \
	F(jsStreamInfo_Destroy)                    \
	F(js_AddConsumer)                          \
	F(js_AddStream)                            \
	F(js_DeleteConsumer)                       \
	F(js_DeleteMsg)                            \
	F(js_GetConsumerInfo)                      \
	F(js_GetMsg)                               \
	F(js_GetStreamInfo)                        \
	F(js_Publish)                              \
	F(natsConnection_Connect)                  \
	F(natsConnection_Destroy)                  \
	F(natsConnection_FlushTimeout)             \
	F(natsConnection_GetLastError)             \
	F(natsConnection_GetMaxPayload)            \
	F(natsConnection_IsClosed)                 \
	F(natsConnection_JetStream)                \
	F(natsConnection_PublishRequestString)     \
	F(natsConnection_PublishString)            \
	F(natsConnection_Status)                   \
	F(natsConnection_Subscribe)                \
	F(natsConnection_SubscribeSync)            \
	F(natsMsgHeader_Get)                       \
	F(natsMsg_Destroy)                         \
	F(natsMsg_GetData)                         \
	F(natsMsg_GetDataLength)                   \
	F(natsMsg_GetMetaData)                     \
	F(natsMsg_GetReply)                        \
	F(natsMsg_GetSubject)                      \
	F(natsOptions_Create)                      \
	F(natsOptions_Destroy)                     \
	F(natsOptions_LoadCATrustedCertificates)   \
	F(natsOptions_LoadCertificatesChain)       \
	F(natsOptions_SetCustomInboxPrefix)        \
	F(natsOptions_SetErrorHandler)             \
	F(natsOptions_SetFailRequestsOnDisconnect) \
	F(natsOptions_SetMaxReconnect)             \
	F(natsOptions_SetName)                     \
	F(natsOptions_SetPingInterval)             \
	F(natsOptions_SetReconnectWait)            \
	F(natsOptions_SetSecure)                   \
	F(natsOptions_SetSendAsap)                 \
	F(natsOptions_SetServers)                  \
	F(natsOptions_SetTimeout)                  \
	F(natsOptions_SetToken)                    \
	F(natsOptions_SetUserCredentialsFromFiles) \
	F(natsOptions_SetUserInfo)                 \
	F(natsOptions_SetWriteDeadline)            \
	F(natsStatus_GetText)                      \
	F(natsSubscription_Destroy)                \
	F(natsSubscription_IsValid)                \
	F(natsSubscription_NextMsg)                \
	F(natsSubscription_SetOnCompleteCB)        \
	F(nats_GetLastError)                       \
	F(nats_Open)                               \
	F(nats_ReleaseThreadMemory)

extern struct libnats {
	LIBNATS_FUNCTIONS(LIBRARY_POINTER)
} libnats;

int libnats_load(struct error *error);
