// franz-go under the harness. bench/drivers/driver.ts describes what a driver does.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type round struct {
	Records     int64   `json:"records"`
	Seconds     float64 `json:"seconds"`
	CPUSeconds  float64 `json:"cpuSeconds"`
	LatenciesUs []int64 `json:"latenciesUs"`
}

var (
	ctx          = context.Background()
	topic        = os.Getenv("BENCH_TOPIC")
	keys, values [][]byte
	headers      []kgo.RecordHeader
	cursor       int
	client       *kgo.Client
	pool         = sync.Pool{New: func() any { return new(kgo.Record) }}
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func number(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	check(err)
	return value
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func readField(corpus []byte) (field, rest []byte) {
	length := int32(binary.BigEndian.Uint32(corpus))
	if length < 0 {
		return nil, corpus[4:]
	}
	return corpus[4 : 4+length], corpus[4+length:]
}

func next() *kgo.Record {
	if cursor == len(values) {
		cursor = 0
	}
	record := pool.Get().(*kgo.Record)
	*record = kgo.Record{Topic: topic, Key: keys[cursor], Value: values[cursor], Headers: headers}
	cursor++
	return record
}

func recycle(record *kgo.Record, err error) {
	check(err)
	pool.Put(record)
}

func paced(result *round, durationMs int64) {
	rate := number(os.Getenv("BENCH_AMOUNT"))
	total := max(1, durationMs*rate/1000)
	isFromSchedule := os.Getenv("BENCH_TIMED_FROM") == "schedule"
	for start := time.Now(); result.Records < total; {
		time.Sleep(time.Millisecond)
		for due := min(total, time.Since(start).Milliseconds()*rate/1000); result.Records < due; result.Records++ {
			sent := time.Now()
			if isFromSchedule {
				sent = start.Add(time.Duration(((result.Records+1)*1000+rate-1)/rate) * time.Millisecond)
			}
			// franz-go calls these one at a time.
			client.Produce(ctx, next(), func(record *kgo.Record, err error) {
				result.LatenciesUs = append(result.LatenciesUs, time.Since(sent).Microseconds())
				recycle(record, err)
			})
		}
	}
}

func step(result *round, mode string) {
	if mode == "serial" {
		sent := time.Now()
		recycle(client.ProduceSync(ctx, next()).First())
		result.LatenciesUs = append(result.LatenciesUs, time.Since(sent).Microseconds())
		result.Records++
		return
	}
	for range 64 {
		client.Produce(ctx, next(), recycle)
	}
	result.Records += 64
}

func measure(mode string, durationMs int64) *round {
	result := &round{LatenciesUs: []int64{}}
	cpuBefore, start := cpuSeconds(), time.Now()
	if mode == "paced" {
		paced(result, durationMs)
	} else {
		for result.Records == 0 || time.Since(start).Milliseconds() < durationMs {
			step(result, mode)
		}
	}
	check(client.Flush(ctx))
	result.Seconds, result.CPUSeconds = time.Since(start).Seconds(), cpuSeconds()-cpuBefore
	return result
}

// The driver's settings, by the names of franz-go's options, with those of the harness laid over them.
func readSettings() map[string]int64 {
	settings := map[string]int64{
		"ProducerBatchMaxBytes": 256 << 10,
		"MaxBufferedBytes":      32 << 20,
		"ProducerLingerMs":      number(os.Getenv("BENCH_LINGER_MS")),
	}
	for _, pair := range strings.FieldsFunc(os.Getenv("BENCH_SETTINGS"), func(r rune) bool { return r == ',' }) {
		name, value, _ := strings.Cut(pair, "=")
		if _, isKnown := settings[name]; !isKnown {
			log.Fatalf("this driver has no setting %s", name)
		}
		settings[name] = number(value)
	}
	return settings
}

func main() {
	corpus, err := os.ReadFile(os.Getenv("BENCH_CORPUS"))
	check(err)
	settings := readSettings()
	batchBytes := int(settings["ProducerBatchMaxBytes"])
	for len(corpus) > 0 {
		key, rest := readField(corpus)
		value, rest := readField(rest)
		keys, values, corpus = append(keys, key), append(values, value), rest
		// franz-go refuses a record that does not fit in a batch.
		if len(value)+1024 > batchBytes {
			batchBytes = max(1_000_012, len(value)+1024)
		}
	}
	if os.Getenv("BENCH_SHAPE") == "json" {
		headers = []kgo.RecordHeader{
			{Key: "source", Value: []byte("bench")},
			{Key: "content-type", Value: []byte("application/json")},
		}
	}
	codec := kgo.NoCompression()
	if os.Getenv("BENCH_CODEC") == "lz4" {
		codec = kgo.Lz4Compression()
	}
	client, err = kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Getenv("BENCH_BROKERS"), ",")...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(time.Duration(settings["ProducerLingerMs"])*time.Millisecond),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.MaxBufferedBytes(int(settings["MaxBufferedBytes"])),
		kgo.MaxBufferedRecords(1_000_000),
	)
	check(err)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		check(json.NewEncoder(os.Stdout).Encode(measure(os.Getenv("BENCH_MODE"), number(input.Text()))))
	}
}
