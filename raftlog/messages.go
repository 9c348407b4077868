package raftlog

import (
	"time"

	"github.com/hashicorp/raft"
)

// The first byte of a request to serviceRaft.
const (
	messageAppend = iota + 1
	messageVote
	messagePreVote
	messageTimeoutNow
)

// encodeAppend returns the parts of a message, among them the entries' own data.
// The connection says who the leader is.
func encodeAppend(request *raft.AppendEntriesRequest) [][]byte {
	header := appendNumbers(append(make([]byte, 0, 128), messageAppend),
		request.Term, request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex, uint64(len(request.Entries)))
	data := make([][]byte, len(request.Entries))
	for i, entry := range request.Entries {
		header = appendNumbers(header, entry.Term, uint64(entry.Type), uint64(entry.AppendedAt.UnixMilli()))
		data[i] = entry.Data
	}
	return listParts(header, data)
}

// decodeAppend reads what follows the first byte. The entries point into message.
func decodeAppend(message []byte, leader NodeID) (*raft.AppendEntriesRequest, error) {
	d := decoder{data: message}
	id := []byte(leader)
	request := &raft.AppendEntriesRequest{
		RPCHeader:         raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id},
		Term:              d.number(),
		PrevLogEntry:      d.number(),
		PrevLogTerm:       d.number(),
		LeaderCommitIndex: d.number(),
		Entries:           make([]*raft.Log, d.count()),
	}
	for i := range request.Entries {
		request.Entries[i] = &raft.Log{
			Index:      request.PrevLogEntry + 1 + uint64(i),
			Term:       d.number(),
			Type:       raft.LogType(d.number()),
			AppendedAt: time.UnixMilli(int64(d.number())),
		}
	}
	data := d.list()
	if d.err != nil || len(data) != len(request.Entries) {
		return nil, errMalformed
	}
	for i, entry := range request.Entries {
		entry.Data = data[i]
	}
	// The commit index is limited to these entries. Raft would commit up to the end of its own log, where the
	// entries after these may still be a former leader's.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(data)))
	return request, nil
}

func encodeAppendResponse(response *raft.AppendEntriesResponse) []byte {
	return appendNumbers(make([]byte, 0, 24), response.Term, response.LastLog, flag(response.Success), flag(response.NoRetryBackoff))
}

func decodeAppendResponse(message []byte, response *raft.AppendEntriesResponse) error {
	d := decoder{data: message}
	*response = raft.AppendEntriesResponse{Term: d.number(), LastLog: d.number(), Success: d.number() == 1, NoRetryBackoff: d.number() == 1}
	return d.err
}
