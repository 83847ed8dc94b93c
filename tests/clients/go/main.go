// Command goclient drives the colinmarc/hdfs client, which knows only HADOOP_CONF_DIR and its ticket or token.
//
//	goclient [-retry-close] put LOCAL PATH | get PATH LOCAL | range PATH OFFSET LENGTH | ls PATH | mkdir PATH
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	kerberos "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
)

// Apache HDFS may answer "not yet" to a close, which this client reports as an error. Staddle waits instead.
var retryClose = flag.Bool("retry-close", false, "close again while the last block is replicating")

func main() {
	flag.Parse()
	if err := run(flag.Arg(0), flag.Args()[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(command string, args []string) error {
	client, err := connect()
	if err != nil {
		return err
	}
	defer client.Close()
	switch command {
	case "put":
		return put(client, args[0], args[1])
	case "get":
		return client.CopyToLocal(args[0], args[1])
	case "range":
		return printRange(client, args[0], args[1], args[2])
	case "ls":
		return list(client, args[0])
	case "mkdir":
		return client.MkdirAll(args[0], 0o755)
	}
	return fmt.Errorf("unknown command %q", command)
}

// The library finds a token by itself, but must be handed a ticket.
func connect() (*hdfs.Client, error) {
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return nil, err
	}
	options := hdfs.ClientOptionsFromConf(conf)
	if options.KerberosClient == nil || os.Getenv("HADOOP_TOKEN_FILE_LOCATION") != "" {
		return hdfs.New("")
	}
	realms, realmsErr := config.Load(os.Getenv("KRB5_CONFIG"))
	tickets, ticketsErr := credentials.LoadCCache(strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:"))
	if err := errors.Join(realmsErr, ticketsErr); err != nil {
		return nil, err
	}
	if options.KerberosClient, err = kerberos.NewFromCCache(tickets, realms); err != nil {
		return nil, err
	}
	return hdfs.NewClient(options)
}

func put(client *hdfs.Client, local, path string) error {
	source, err := os.Open(local)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := client.Create(path)
	if err != nil {
		return err
	}
	if _, err := io.Copy(target, source); err != nil {
		return err
	}
	err = target.Close()
	for tries := 0; *retryClose && hdfs.IsErrReplicating(err) && tries < 100; tries++ {
		time.Sleep(100 * time.Millisecond)
		err = target.Close()
	}
	return err
}

func printRange(client *hdfs.Client, path, offsetText, lengthText string) error {
	offset, offsetErr := strconv.ParseInt(offsetText, 10, 64)
	length, lengthErr := strconv.ParseInt(lengthText, 10, 64)
	if err := errors.Join(offsetErr, lengthErr); err != nil {
		return err
	}
	file, err := client.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(os.Stdout, io.NewSectionReader(file, offset, length))
	return err
}

func list(client *hdfs.Client, path string) error {
	entries, err := client.ReadDir(path)
	for _, entry := range entries {
		fmt.Println(entry.Name())
	}
	return err
}
