import java.io.*;
import java.util.*;
import org.apache.kafka.common.metrics.*;
import org.apache.kafka.server.telemetry.*;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.*;

/** A broker plug-in that reads clients' telemetry with OpenTelemetry's own classes, and adds a line to a file for each point. */
public class MetricsReceiver implements MetricsReporter, ClientTelemetry {
  private String path;

  public void configure(Map<String, ?> settings) {
    path = (String) settings.get("receiver.path");
  }

  public ClientTelemetryReceiver clientReceiver() {
    return (context, payload) -> {
      var lines = new StringBuilder();
      try (var file = new FileOutputStream(path, true)) {
        for (var resource : MetricsData.parseFrom(payload.data()).getResourceMetricsList())
          for (var scope : resource.getScopeMetricsList())
            for (var metric : scope.getMetricsList())
              for (var point : metric.hasSum() ? metric.getSum().getDataPointsList() : metric.getGauge().getDataPointsList()) {
                var kind = metric.hasSum() ? metric.getSum().getAggregationTemporality() + " " + metric.getSum().getIsMonotonic() : "gauge";
                var labels = point.getAttributesList().stream().map(each -> each.getKey() + "=" + each.getValue().getStringValue()).toList();
                var fields = List.of(context.clientId(), payload.clientInstanceId(), payload.isTerminating(), metric.getName(), kind,
                    labels, point.getAsDouble(), point.getTimeUnixNano() / 1_000_000);
                lines.append(String.join("\t", fields.stream().map(String::valueOf).toList())).append('\n');
              }
        file.write(lines.toString().getBytes());
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    };
  }

  public void init(List<KafkaMetric> metrics) {}

  public void metricChange(KafkaMetric metric) {}

  public void metricRemoval(KafkaMetric metric) {}

  public void close() {}
}
